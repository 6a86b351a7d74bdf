"""A damaged record of a log, a durable subscription or a topic's rule never ends a node."""

import contextlib
import sqlite3

import pytest

from socket_client import login
from support import wait_until

PREFIX = b"d\0\0\0"  # The default domain's records.
KINDS = {"state": b"h", "leap": b"h\0", "row": b"l", "durable": b"u", "rule": b"t"}


def spoil_first(node, kind):
    start = PREFIX + KINDS[kind]
    with contextlib.closing(sqlite3.connect(node.store / "blaster.db")) as database, database:
        query = "SELECT key, value FROM records WHERE key >= ? ORDER BY key"
        key, value = database.execute(query, (start,)).fetchone()
        assert key.startswith(start)
        spoiled = value[:-1] + bytes([value[-1] ^ 1])
        database.execute("UPDATE records SET value = ? WHERE key = ?", (spoiled, key))


def read_until(client, data):
    events = [client.event()]
    while events[-1].get("data") != data:
        events.append(client.event())
    return events


@pytest.mark.parametrize("kind", KINDS)
def test_a_node_starts_and_serves_every_op_with_a_damaged_record(cluster, kind):
    node = cluster.start(settings={"log/maxMessages": 64})
    client = node.client()
    client.call("subscribe", sub="s", domain="", durable="d")
    first = client.call("publish", topic="first", data="1")
    assert node.stop() == 0
    client = node.start().client()
    login(node, "joe").publish("ruled", "x", "<persistent/><topic readonly='true'/>")
    client.call("publish", topic="second", data="2")
    assert node.stop() == 0
    spoil_first(node, kind)

    client = node.start().client()
    node.wait_for_log("is damaged")
    assert client.call("get", topic="second")["messages"][0]["data"] == "2"
    assert [item["name"] for item in client.call("list", kind="durables")["items"]] == ["d"]
    client.call("publish", topic="third", data="3")

    reader = node.client()
    reader.call("subscribe", sub="s", domain="", after=[{"log": first["log"], "seq": first["seq"]}])
    had_gap = any(event["op"] == "gap" for event in read_until(reader, "3"))
    assert had_gap == (kind in ("state", "leap", "row"))

    client.call("subscribe", sub="s", domain="", durable="d")
    events = read_until(client, "3")
    assert "2" in [event.get("data") for event in events]
    client.call("ack", sub="s", log=events[-1]["log"], seq=events[-1]["seq"])
    client.call("unsubscribe", sub="s", drop=True)
    assert client.call("erase", topic="second")["erased"]
    client.call_all([{"op": "publish", "topic": "busy", "data": "x", "ttl": 1}] * 200)
    wait_until(lambda: not client.call("get", topic="busy")["messages"], "the value to expire")
    assert node.stop() == 0
