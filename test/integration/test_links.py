"""Dialling and accepting links. What travels over them is tested with the cluster."""

import os

import pytest

from raw import BINARY, Raw, frame, link_upgrade
from support import clusternode, master, wait_until


def problem_with(node, peer):
    def problem():
        return next(link for link in node.status()["links"] if link["node"] == peer).get("problem")

    return wait_until(problem, f"a problem with {peer}")


def crosses(publisher, subscriber, data="over"):
    with subscriber.client() as reader, publisher.client() as writer:
        reader.call("subscribe", sub="s", domain="NEWS", topic="t", initial=False)
        writer.call("publish", domain="NEWS", topic="t", data=data)
        return reader.event("message")["data"] == data


def test_a_node_dials_until_its_neighbour_starts_and_logs_the_failure_once(cluster):
    topology = cluster.clusternode("heron", master("NEWS"))
    proxy = cluster.proxy("heron")
    frodo = cluster.start("frodo", clusternode("heron", proxy.url, master("NEWS")))
    wait_until(lambda: proxy.calls >= 3, "several attempts")
    heron = cluster.start("heron", topology)
    frodo.wait_for_link(heron)
    assert crosses(frodo, heron) and crosses(heron, frodo)
    assert frodo.log().count("cannot link") == 1


def test_a_socket_address_and_a_host_name_link_too(cluster):
    heron = cluster.start("heron", cluster.clusternode("heron", master("NEWS")))
    line = clusternode("heron", f"socket://localhost:{heron.socket_port}", master("NEWS"))
    frodo = cluster.start("frodo", line.replace("WEBSOCKET", "SOCKET"))
    frodo.wait_for_link(heron)
    assert crosses(frodo, heron, os.urandom(500_000).hex())


def test_the_wrong_node_at_an_address_is_named_and_its_real_link_is_left_alone(cluster):
    heron = cluster.start("heron", cluster.clusternode("heron", master("NEWS")))
    topology = cluster.clusternode("heron", master("NEWS")) + clusternode("bilbo", heron.url)
    frodo = cluster.start("frodo", topology)
    wait_until(lambda: "is heron, not bilbo" in problem_with(frodo, "bilbo"))
    frodo.wait_for_link(heron)
    assert crosses(frodo, heron)


def test_a_compressed_link_carries_the_same_in_fewer_bytes(cluster):
    heron = cluster.start("heron", cluster.clusternode("heron", master("NEWS")))
    proxy = cluster.proxy("heron")
    line = clusternode("heron", proxy.url, master("NEWS"))
    frodo = cluster.start("frodo", line.replace("</address>", "<compress type='zlib'/></address>"))
    frodo.wait_for_link(heron)
    text = "radar " * 500_000
    assert crosses(frodo, heron, text) and crosses(heron, frodo, text)
    assert proxy.bytes_up + proxy.bytes_down < len(text) / 20
    assert crosses(frodo, heron, os.urandom(200_000).hex())


@pytest.mark.parametrize("origin", ["http://127.0.0.1", "https://evil.example"])
def test_a_web_page_cannot_pose_as_a_node(node, origin):
    with Raw(node.port).send(link_upgrade({"Origin": origin})) as page:
        assert page.response()[0] in (400, 403)
    with Raw(node.port).send(link_upgrade()) as neighbour:
        assert neighbour.response()[0] == 101


def link_from_frodo(node, *frames):
    """Each frame is its kind, then its body."""
    raw = Raw(node.port).send(link_upgrade())
    assert raw.response()[0] == 101
    return raw.send(frame(BINARY, b"".join(bytes([len(it)]) + it for it in frames)))


def heartbeat(version):
    return bytes([0, 4, version, 6, 1, 8, 0x90, 0x4E])  # Incarnation 1, and a timeout of 5 s.


@pytest.mark.parametrize(
    "frames, advice",
    [([heartbeat(1)], "upgrade frodo"), ([heartbeat(3)], "upgrade heron"), ([], "upgrade it")],
)
def test_a_node_of_another_version_is_refused_and_the_log_says_which_to_upgrade(
    node, frames, advice
):
    with link_from_frodo(node, *frames) as frodo:
        frodo.frame()
    node.wait_for_log(advice)


def test_frames_fields_and_features_of_a_later_release_are_passed_over(node):
    unknown_feature, unknown_field = b"\x0b\x04\x03new", b"\x7e\x01"
    unknown_frame, adverts = b"\xf0later", b"\x01\x02\x01"
    with link_from_frodo(
        node, heartbeat(2) + unknown_feature + unknown_field, unknown_frame, adverts
    ):
        node.wait_for_link("frodo")
