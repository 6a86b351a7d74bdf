"""Clients that have not logged in, and the quotas that keep one client from crowding out others."""

import time

import pytest

from mqtt_client import Mqtt
from raw import PING, TEXT, Raw, frame
from socket_client import Refused, login
from support import BlasterError, wait_until
from tokens import SECRET, bearer, logged_in, token
from users import write_users

ROOT = ("root", "secret")


@pytest.fixture
def site(cluster, tmp_path):
    def start(**limits):
        settings = {
            "security/anonymous": True,
            "security/jwt/secret": SECRET,
            "security/htpasswd": write_users(tmp_path / "users", root="secret", joe="secret"),
            "security/admins": "root,anonymous",
            "security/proxies": "127.0.0.1",
            "security/read[anonymous]": "NEWS[scores/#]",
            "security/read[*]": "NEWS,MEMBERS",
            "security/write[*]": "NEWS",
        }
        return cluster.start(settings=settings | {f"limits/{k}": it for k, it in limits.items()})

    return start


def at(address):
    return {"X-Forwarded-For": address, "X-Forwarded-Proto": "https"}


def visitor(node, address="192.0.2.1"):
    client = node.client(extra_headers=at(address))
    client.call("ping")
    return client


def test_a_visitor_neither_sees_nor_answers_requests(site):
    node = site()
    guest = visitor(node)
    guest.call("subscribe", sub="s", domain="NEWS")
    answer = node.post("request", login=ROOT, domain="NEWS", topic="scores/1", data="?", wait=500)
    assert answer.json["code"] == "not_found"
    assert not guest.drain()


def test_a_token_that_only_reads_takes_nothing_from_a_services_group(site):
    node = site()

    def join(user, group, **claims):
        client = logged_in(node, token(user, read=["OWN"], **claims))
        return client.ask("subscribe", sub="s", domain="OWN", group=group, durable="d").get("code")

    assert join("service", "archive", write=["OWN"]) is None
    assert [join(user, "fans") for user in ("ann", "bob")] == [None, None]
    node.restart()
    assert join("ann", "archive") == "forbidden"
    assert join("ann", "archive", write=["OWN[chat/ann]"]) == "forbidden"
    assert join("service", "fans", write=["OWN"]) == "conflict"
    assert join("ann", "fans") is None


def test_a_users_second_token_takes_no_topics_from_its_durable_group(site):
    node = site()
    members = {name: logged_in(node, token(read=[f"OWN[{name}]"])) for name in ("a", "b")}
    for member in members.values():
        member.call("subscribe", sub="s", domain="OWN", group="g", durable="d")
    writer = logged_in(node, token("service", write=["OWN"]))
    for name, member in members.items():
        writer.call("publish", domain="OWN", topic=name, data="")
        wait_until(lambda: member.events, "its topic's message")
        assert [event["topic"] for event in member.events] == [name]


def test_a_visitor_has_only_the_rights_of_its_name(site):
    node = site()
    for topic in ("drafts/1", "scores/1"):
        node.post("publish", login=ROOT, domain="NEWS", topic=topic, data="")
    client = node.client()
    client.call("subscribe", sub="s")
    assert [event["topic"] for event in client.drain()] == ["scores/1"]
    assert [value["topic"] for value in node.post("get").json["messages"]] == ["scores/1"]
    for op, fields in [
        ("get", {"domain": "MEMBERS"}),
        ("publish", {"domain": "NEWS", "topic": "scores/1", "data": ""}),
        ("subscribe", {"sub": "d", "domain": "NEWS", "durable": "d"}),
        ("inbox", {}),
        ("list", {"kind": "connections"}),
        ("list", {"kind": "durables", "domain": "NEWS"}),
        ("list", {"kind": "groups", "domain": "NEWS"}),
    ]:
        assert client.ask(op, **fields)["code"] == "forbidden", op
    assert "counters" not in node.status()
    assert (node.http("/metrics").status, node.http("/backup").status) == (401, 403)

    device = Mqtt(node.port).connect()
    assert device.publish("t", "").code == 0x87
    with pytest.raises(Refused, match="needs a user"):
        login(node, "anonymous", password="")


def test_a_failed_login_does_not_pass_for_a_visit(site):
    node = site()
    assert node.post("get", login=("joe", "wrong")).status == 401
    assert node.http("/v1/get", {}, headers=bearer(token(seconds=-1))).status == 401


def test_a_silent_visitor_stays_and_can_still_log_in(site):
    node = site(handshakeMillis=600)
    client = node.client()
    wait_until(lambda: node.status(ROOT)["counters"]["connections"] == 1, "the visit to begin")
    client.call("hello", token=token())
    client.call("get", domain="MEMBERS")


def test_by_default_one_address_of_visitors_or_one_user_leaves_room_for_the_rest(site):
    node = site(connections=12)
    crowd = [visitor(node, f"2001:db8::{number}") for number in range(3)]
    with pytest.raises(BlasterError, match="^unavailable.*limits/addressConnections"):
        visitor(node, "2001:db8::ffff")
    visitor(node, "2001:db8:0:1::1")

    tabs = [logged_in(node, token(), extra_headers=at("2001:db8::1")) for _ in range(3)]
    with pytest.raises(BlasterError, match="^unavailable.*limits/userConnections"):
        logged_in(node, token())
    tabs[0].call("hello", token=token())
    logged_in(node, token("joe"))

    crowd[0].close()
    wait_until(lambda: node.http("/v1/get", {}, headers=at("2001:db8::1")).status == 200, "room")


def test_subscriptions_count_across_a_users_connections(site):
    node = site(userSubscriptions=102, addressSubscriptions=1)
    one, other = logged_in(node, token()), logged_in(node, token())
    one.call("subscribe", sub="x", xpath="//key")
    for client in (one, other):
        client.call("subscribe", sub="s", topic="t")
    with pytest.raises(BlasterError, match="^full.*limits/userSubscriptions"):
        other.call("subscribe", sub="more", topic="t")
    one.call("unsubscribe", sub="s")
    other.call("subscribe", sub="more", topic="t")

    visitor(node).call("subscribe", sub="s")
    with pytest.raises(BlasterError, match="^full.*limits/addressSubscriptions"):
        visitor(node).call("subscribe", sub="s")


@pytest.mark.parametrize("kind", ["durable", "group"])
def test_one_user_cannot_use_up_a_domains_durables_or_groups(site, kind):
    node = site(userConnections=2)
    client = logged_in(node, token())
    for name in "ab":
        client.call("subscribe", sub=name, domain="NEWS", **{kind: name})
    with pytest.raises(BlasterError, match="^full.*limits/userConnections"):
        client.call("subscribe", sub="c", domain="NEWS", **{kind: "c"})
    logged_in(node, token()).call("subscribe", sub="a", domain="NEWS", **{kind: "a"})
    logged_in(node, token("joe")).call("subscribe", sub="c", domain="NEWS", **{kind: "c"})


@pytest.mark.parametrize("in_group", [False, True])
def test_a_token_users_durable_never_gets_publishers_refused(site, in_group):
    node = site(durableBytes=20_000)

    def leave_a_durable(client, name):
        group = {"group": name} if in_group else {}
        client.call("subscribe", sub="s", domain="NEWS", durable="d", **group)
        client.close()

    def publish_past_the_limit():
        for _ in range(60):
            feeder.call("publish", domain="NEWS", topic="t", data="x" * 1000, persistent=True)

    leave_a_durable(logged_in(node, token()), "first")
    node.restart()
    feeder = node.client(*ROOT)
    publish_past_the_limit()

    leave_a_durable(node.client("joe", "secret"), "second")
    with pytest.raises(BlasterError, match="^full.*limits/durableBytes"):
        publish_past_the_limit()


def test_a_new_login_brings_its_quota_on_durables(site):
    client = site(userConnections=1).client("joe", "secret")
    client.call("hello", token=token("joe"))
    client.call("subscribe", sub="a", domain="NEWS", durable="a")
    with pytest.raises(BlasterError, match="^full.*limits/userConnections"):
        client.call("subscribe", sub="b", domain="NEWS", durable="b")


def test_readers_leave_room_for_writers_to_make_domains(cluster):
    settings = {"security/anonymous": True, "security/jwt/secret": SECRET, "limits/domains": 8}
    node = cluster.start(settings=settings | {"security/read[anonymous]": "*"})
    reader = node.client()
    with pytest.raises(BlasterError, match="^full.*kept for writers"):
        for name in "abcdefgh":
            reader.call("subscribe", sub=name, domain=name)
    writer = logged_in(node, token(write=["*"]))
    writer.call("publish", domain="new", topic="t", data="")
    reader.call("subscribe", sub="new", domain="new")
    assert reader.event("message")["domain"] == "new"


def test_one_user_cannot_hoard_the_memory_for_input(site):
    node = site(inputBytes=4_000_000)
    large = {"domain": "NEWS", "topic": "t", "data": "x" * 900_000}
    same = logged_in(node, token())
    with Raw.websocket(node.port, bearer(token())) as hoarder:
        hoarder.send(frame(TEXT, b" " * 1_500_000, final=False) + frame(PING)).frame()
        with pytest.raises(BlasterError, match="^unavailable.*'ann'.*limits/inputBytes"):
            same.call("publish", **large)
        logged_in(node, token("joe")).call("publish", **large)
    wait_until(lambda: same.ask("publish", **large)["op"] == "ok", "its share")


def test_past_its_rate_a_websocket_is_slowed_and_loses_nothing(site):
    node = site(userRate=100)
    hasty = logged_in(node, token())
    start = time.monotonic()
    hasty.call_all([{"op": "publish", "domain": "NEWS", "topic": "t", "data": ""}] * 550)
    hasty.call_all([{"op": "ping"}] * 50)
    assert time.monotonic() - start > 0.9  # Five seconds' worth is free.


def test_past_its_rate_http_is_refused_for_that_address_alone(site):
    node = site(addressRate=1)
    responses = [node.http("/v1/get", {}, headers=at("192.0.2.1")) for _ in range(20)]
    assert [response.status for response in responses[:5]] == [200] * 5
    refused = next(response for response in responses if response.status == 429)
    assert "limits/addressRate" in refused.json["message"] and refused.headers["Retry-After"]
    assert node.http("/v1/get", {}, headers=at("192.0.2.2")).status == 200


def test_the_closest_rule_holds_for_any_login_but_an_admins(site):
    limits = {"userConnections[*]": 1, "userConnections[ann]": 0, "addressConnections[*]": 1}
    node = site(**limits, **{"addressConnections[127.0.0.0/8]": 0})
    for _ in range(2):
        node.client(*ROOT, extra_headers=at("192.0.2.1"))
        logged_in(node, token())
    node.client("joe", "secret", extra_headers=at("192.0.2.1"))
    with pytest.raises(BlasterError, match="limits/userConnections"):
        node.client("joe", "secret")
    with pytest.raises(BlasterError, match="limits/addressConnections"):
        logged_in(node, token(), extra_headers=at("192.0.2.1"))


def test_a_visitor_that_only_reads_cannot_hoard_the_memory_for_input(site):
    client = visitor(site())
    with pytest.raises(BlasterError, match="^too_large"):
        client.call("publish", domain="NEWS", topic="t", data="x" * 100_000)


def test_a_visitor_that_may_write_can_start_with_a_large_message(cluster):
    node = cluster.start(settings={"security/anonymous": True, "security/write[anonymous]": "*"})
    assert node.client().call("publish", topic="t", data="x" * 500_000)["state"] == "committed"
