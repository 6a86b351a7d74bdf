"""A damaged record of every kind, under every op: the node starts, answers, and goes on."""

import contextlib
import shutil
import sqlite3

import pytest

import mqtt_client
import socket_client
from support import Cluster, clusternode, master, wait_until

DOMAIN = b"d\0\0\0"  # The default domain's records; see broker/base/keys.hpp.
KINDS = {
    "log state and leaps": DOMAIN + b"h",
    "log rows": DOMAIN + b"l",
    "topic keys": DOMAIN + b"m",
    "topic rules": DOMAIN + b"t",
    "durables": DOMAIN + b"u",
    "consumer groups": DOMAIN + b"g",
    "dedupe keys": DOMAIN + b"k",
    "producers": DOMAIN + b"p",
    "high-water marks": DOMAIN + b"s",
    "queues": DOMAIN + b"Q",
    "queue pages": DOMAIN + b"B",
    "copies": DOMAIN + b"C",
    "lost leases": DOMAIN + b"F",
    "queue state": DOMAIN + b"M",
    "queue changes": DOMAIN + b"L",
    "payloads": DOMAIN + b"P",
    "aliases": DOMAIN + b"A",
    "results": DOMAIN + b"R",
    "expiries": DOMAIN + b"E",
    "schedules": DOMAIN + b"S",
    "templates": DOMAIN + b"T",
    **{f"registries {digit}": DOMAIN + digit.encode() for digit in "0123"},
    "mirrors": b"m",
    "sites": b"n",
    "outbox": b"o",
    "sessions": b"s",
}
PRODUCER = "~0123456789abcdef~"
SETTINGS = {"cluster/mirror": "NEWS"}


def start_master(cluster):
    return cluster.start("heron", cluster.clusternode("heron", master("NEWS")))


def add_subject(cluster):
    """The master of the default domain, and a slave for NEWS."""
    topology = cluster.clusternode("heron", master("NEWS")) + clusternode("frodo", None, master(""))
    return cluster.add("frodo", topology, SETTINGS)


def fill_topics(node, client):
    client.call("subscribe", sub="d", domain="", durable="d")
    client.call("subscribe", sub="g", domain="", group="g", durable="g")
    client.call("publish", topic="a", data="1", meta="<a/>", dedupe="key")
    client.call("publish", topic="a", data="2", dedupe=PRODUCER + "1", ttl=3_600_000)
    socket_client.login(node, "joe").publish("ruled", "x", "<persistent/><topic readonly='true'/>")


def fill_queues(client):
    client.call("configure", queue="q", keepResults=3_600_000)
    jobs = [client.call("enqueue", queue="q", data="x", key=f"k{n}")["job"] for n in range(4)]
    done, failed, held = client.call("pull", queue="q", max=3)["jobs"]
    client.call("done", receipt=done["receipt"], data="result")
    client.call("fail", receipt=failed["receipt"], reason="no", dead=True)
    client.call("extend", receipt=held["receipt"], progress=1)
    client.call("enqueue", queue="q", data="x" * 50_000, delay=3_600_000, unique="u")
    client.call("schedule", name="s", queue="ticks", data="x", every=1000)
    client.call("buckets", queue="b", count=2)
    client.call("elect", name="e", candidate="me")
    client.call("register", registry="r", set="S", ids=["1", "2"], value=5)
    client.call("send", to="client/ann", topic="t", data="x")
    return jobs


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    """The folder of a stopped node that has records of all kinds, and the ids of its jobs."""
    with Cluster(tmp_path_factory.mktemp("filled")) as cluster:
        heron, frodo = start_master(cluster), add_subject(cluster).start()
        below = cluster.start("sam", cluster.clusternode("frodo", master("")))
        frodo.wait_for_link(heron)
        frodo.wait_for_link(below)
        below.client().call("enqueue", queue="far", data="x")
        client = frodo.client()
        client.call("publish", domain="NEWS", topic="mirrored", data="x")
        sensor = mqtt_client.resume(frodo, "sensor")
        sensor.subscribe("a", "$share/all/a")
        sensor.disconnect()
        socket_client.login(frodo, "kim/1", qos="<persistent/>").subscribe("a", "<persistent/>")
        fill_topics(frodo, client)
        jobs = fill_queues(client)
        heron.kill()
        frodo.wait_for_link(heron, "down")
        for priority in (0, 5, 5, 9):
            write = {"topic": f"t{priority}", "data": "x", "priority": priority}
            assert client.call("publish", domain="NEWS", **write)["state"] == "queued"
        assert frodo.stop() == 0
    return cluster.folder, jobs


def records(store):
    with contextlib.closing(sqlite3.connect(store / "blaster.db")) as database:
        return [key for (key,) in database.execute("SELECT key FROM records ORDER BY key")]


def spoil_values(store, keys):
    with contextlib.closing(sqlite3.connect(store / "blaster.db")) as database, database:
        for key in keys:
            database.execute("UPDATE records SET value = x'ff00ff' WHERE key = ?", (key,))


def spoil_first_key(store, keys):
    """In the file's bytes, so that the record stays where it is, out of order."""
    file = store / "blaster.db"
    with contextlib.closing(sqlite3.connect(file)) as database:
        (value,) = database.execute("SELECT value FROM records WHERE key = ?", keys[:1]).fetchone()
    row = keys[0] + (value[:20] if isinstance(value, bytes) else b"")
    assert row in file.read_bytes()
    file.write_bytes(file.read_bytes().replace(row, bytes([row[0] ^ 0x10]) + row[1:]))


def every_request(jobs):
    queue = {"queue": "q"}
    yield "get", {"domain": "", "history": 5}
    yield "get", {"domain": "NEWS"}
    yield "subscribe", {"sub": "all", "domain": "", "since": 3_600_000}
    yield "subscribe", {"sub": "d", "domain": "", "durable": "d"}
    yield "subscribe", {"sub": "g", "domain": "", "group": "g", "durable": "g"}
    yield "publish", {"topic": "a", "data": "1", "dedupe": "key"}
    yield "publish", {"topic": "a", "data": "2", "dedupe": PRODUCER + "1"}
    yield "publish", {"topic": "ruled", "data": "x"}
    yield "publish", {"domain": "NEWS", "topic": "t5", "data": "x"}
    yield "inbox", {}
    for kind in "domains queues registries schedules durables groups sessions".split():
        yield "list", {"kind": kind}
    for state in ("ready", "delayed", "leased", "dead"):
        yield "peek", queue | {"state": state}
    for job in jobs:
        yield "result", queue | {"job": job}
        yield "modify", queue | {"job": job, "priority": 1}
    yield "enqueue", queue | {"data": "x", "unique": "u"}
    yield "retry", queue
    yield "stats", queue
    yield "pull", {"queues": ["q", "far", "ticks", "b"], "max": 10}
    yield "cancel", queue | {"job": jobs[-1]}
    yield "configure", queue | {"maxAttempts": 2}
    yield "schedule", {"name": "s", "queue": "ticks", "data": "x", "every": 1000}
    yield "elect", {"name": "e", "candidate": "you"}
    yield "query", {"registry": "r", "where": {"set": "S", "from": 1}}
    yield "register", {"registry": "r", "set": "S", "ids": ["2", "3"]}
    yield "unregister", {"registry": "r", "ids": ["1"]}
    yield "purge", queue | {"state": "delayed"}
    yield "unschedule", {"name": "s"}
    yield "unsubscribe", {"sub": "d", "drop": True}
    yield "erase", {"topic": "a"}
    yield "delete", {"registry": "r"}
    yield "delete", queue | {"force": True}
    yield "status", {}


def run_every_op(node, jobs):
    """Each may be refused, but must be answered."""
    client = node.client("ann")
    for op, fields in every_request(jobs):
        for job in client.ask(op, **fields).get("jobs", []):
            if "receipt" in job:
                client.ask("done", receipt=job["receipt"])
    mqtt_client.resume(node, "sensor").ping()
    socket_client.login(node, "kim/1", qos="<persistent/>").drain()
    assert node.http("/metrics").status == 200


def check_with_damage(cluster, filled, kind, spoil):
    folder, jobs = filled
    node = add_subject(cluster)
    shutil.copytree(folder / "frodo" / "store", node.store)
    keys = [key for key in records(node.store) if key.startswith(KINDS[kind])]
    assert keys
    spoil(node.store, keys)
    run_every_op(node.start(), jobs)

    heron = start_master(cluster)
    node.client().call("publish", domain="NEWS", topic="new", data="x")
    wait_until(lambda: heron.post("get", domain="NEWS", topic="new").json["messages"], "the write")
    node.client().call("publish", topic="new", data="x")
    node.client().call("enqueue", domain="OTHER", queue="new", data="x")
    assert node.stop() == 0


@pytest.mark.parametrize("kind", KINDS)
def test_a_node_serves_every_op_with_damaged_records(cluster, filled, kind):
    check_with_damage(cluster, filled, kind, spoil_values)


@pytest.mark.parametrize("kind", ["log state and leaps", "topic rules", "outbox", "sessions"])
def test_a_key_that_is_out_of_order_stops_nothing_either(cluster, filled, kind):
    check_with_damage(cluster, filled, kind, spoil_first_key)
