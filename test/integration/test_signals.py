"""A running blasterd: its log, SIGHUP and stopping."""

import json
import re
import signal

import pytest

from raw import CLOSE, Raw, frame, link_upgrade
from support import Closed, master


@pytest.mark.parametrize("as_json", [False, True])
def test_text_from_outside_stays_on_its_line_of_the_log(cluster, as_json):
    node = cluster.start(settings={"logging/json": as_json, "logging/level": "debug"})
    reason = 'bye"\nforged \x1b[2J\x9b'
    with Raw(node.port).send(link_upgrade()) as peer:
        peer.response()
        peer.send(frame(CLOSE, b"\x03\xe8" + reason.encode())).close_status()
    node.wait_for_log("forged")
    lines = node.log().rstrip("\n").split("\n")
    if as_json:
        [entry] = [entry for entry in map(json.loads, lines) if reason in entry["message"]]
        assert entry["level"] == "debug"
    else:
        assert all(re.match(r"\d{4}-\d\d-\d\dT[\d:.]+Z [a-z]+: ", line) for line in lines)
        assert "\x1b" not in node.log() and "\x9b" not in node.log()


def test_a_reload_adds_and_removes_links_and_keeps_clients_and_other_links(cluster):
    _, frodo, line = cluster.start_pair(master("NEWS"))
    news, sport = frodo.properties.read_text(), cluster.clusternode("bilbo", master("SPORT"))
    bilbo, client = cluster.start("bilbo", sport), frodo.client()

    frodo.reload(news + sport)
    frodo.wait_for_link(bilbo)
    assert client.call("publish", domain="SPORT", topic="t", data="")["route"] == ["frodo", "bilbo"]

    frodo.reload(news)
    bilbo.wait_for_log("the link to frodo is down")
    assert client.call("publish", domain="NEWS", topic="t", data="")["state"] == "committed"
    assert line.connections == 1


@pytest.mark.parametrize(
    "flaw, named",
    [
        ("limits/topics=many", "limits/topics"),
        ("security/htpasswd=missing", "missing"),
        ("plugin/websocket/hostname=localhost", "plugin/websocket/hostname needs a restart"),
        ("plugin/socket_z/port=7608", "a further SOCKET port needs a restart"),
    ],
)
def test_a_bad_file_is_refused_whole(node, flaw, named):
    client = node.client()
    before = client.call("hello")["limits"]
    node.reload(f"limits/messageBytes=1000\n{flaw}\n")
    node.wait_for_log("reload refused")
    assert named in node.log()
    assert client.call("hello")["limits"] == before

    node.reload("limits/messageBytes=1000\n")
    node.wait_for_log("settings reloaded")
    assert client.call("hello")["limits"]["messageBytes"] == 1000


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_stop_answers_what_it_took_and_says_goodbye(node, number):
    client = node.client()
    ids = client.request_all({"op": "enqueue", "queue": "q", "data": ""} for _ in range(2000))
    client.result(ids[0])
    node.signal(number)
    assert client.wait_closed() == 1001
    assert node.wait() == 0

    taken = 1
    for id in ids[1:]:
        try:
            taken += client.reply(id)["op"] == "ok"
        except Closed:
            pass
    assert node.start().post("stats", queue="q").json["ready"] == taken
