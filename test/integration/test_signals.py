"""The blasterd process: starting, logging, SIGHUP and stopping."""

import json
import re
import signal
import stat
from pathlib import Path

import pytest

from raw import CLOSE, Raw, basic, frame, upgrade
from support import Closed, blasterd, master


def test_it_tells_its_version_and_its_usage():
    assert re.fullmatch(r"blasterd \d+\.\d+\.\d+\n", blasterd("--version").stdout)
    assert "-propertyFile" in blasterd("-help").stdout


def test_it_says_where_it_serves_and_keeps_its_files_private(node):
    node.wait_for_log(f"node heron is ready: ws://127.0.0.1:{node.port}/ws")
    node.client().call("publish", topic="t", data="")
    for path in (node.store, *node.store.iterdir()):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path


def test_a_port_in_use_is_explained(cluster, node):
    second = cluster.add("frodo", port=node.port).start(wait=False)
    assert second.wait() == 1
    assert f"127.0.0.1:{node.port}" in second.log() and "plugin/websocket/port" in second.log()


def test_a_damaged_store_is_reported_and_left_as_it_is(node):
    node.client().call("publish", topic="t", data="needle")
    assert node.stop() == 0
    [database] = [path for path in node.store.iterdir() if b"needle" in path.read_bytes()]
    database.write_bytes(database.read_bytes().replace(b"needle", b"noodle"))
    assert node.start().client().call("get", topic="t")["messages"] == []
    assert node.stop() == 0
    assert "damaged" in node.log() and database.name in node.log()
    assert b"noodle" in database.read_bytes()


@pytest.mark.parametrize("as_json", [False, True])
def test_text_from_outside_stays_on_its_line_of_the_log(cluster, as_json):
    node = cluster.start(settings={"logging/json": as_json, "logging/level": "debug"})
    reason = 'bye"\nforged \x1b[2J\x9b'
    link = basic("frodo") | {"Sec-WebSocket-Protocol": "blaster.bin", "Blaster-Node": "heron"}
    with Raw(node.port).send(upgrade("/link", link)) as peer:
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
    news, sport = (
        cluster.clusternode("heron", master("NEWS")),
        cluster.clusternode("bilbo", master("SPORT")),
    )
    heron, bilbo = cluster.start("heron", news), cluster.start("bilbo", sport)
    frodo = cluster.start("frodo", news)
    heron.wait_for_link(frodo)
    client = frodo.client()

    def sockets():
        links = (path.readlink().name for path in Path(f"/proc/{heron.pid}/fd").iterdir())
        return {name for name in links if name.startswith("socket:")}

    before = sockets()
    frodo.reload(news + sport)
    frodo.wait_for_link(bilbo)
    assert client.call("publish", domain="SPORT", topic="t", data="")["route"] == ["frodo", "bilbo"]
    assert sockets() <= before

    frodo.reload(news)
    bilbo.wait_for_log("the link to frodo is down")
    assert client.call("publish", domain="NEWS", topic="t", data="")["state"] == "committed"


@pytest.mark.parametrize(
    "flaw, named",
    [
        ("limits/topics=many", "limits/topics"),
        ("security/htpasswd=missing", "missing"),
        ("plugin/websocket/hostname=localhost", "plugin/websocket/hostname needs a restart"),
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
