"""Stores of format 1 open whole, and carry on. format1/make.py shows what is in them."""

import contextlib
import copy
import json
import shutil
import sqlite3
import tarfile
from pathlib import Path
from typing import Any

import pytest

from format1 import (
    ARCHIVE,
    FORWARDED,
    GROUP_RECORD,
    HUB_SETTINGS,
    LOG_MESSAGES,
    Json,
    add_group,
    hub_topology,
    read_log,
    survey,
)
from socket_client import PERSISTENT, STAYS, login, texts
from support import Cluster, Node, wait_until
from support.groups import Etcd

JOBS = {"domain": "JOBS", "queue": "encode"}


@pytest.fixture(scope="module")
def stores(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("format1")
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(folder)
    return folder


@pytest.fixture(scope="module")
def facts(stores: Path) -> Any:
    return json.loads((stores / "facts.json").read_text())


def upgraded(node: Node, stores: Path) -> Node:
    shutil.copytree(stores / node.id, node.store)
    return node.start()


@pytest.fixture
def hub(cluster: Cluster, stores: Path) -> Node:
    assert (stores / "heron/blaster.db-wal").stat().st_size > 0
    return upgraded(cluster.add("heron", hub_topology(cluster), HUB_SETTINGS), stores)


def as_far_as(old: Any, new: Any) -> Any:
    """`new` without the members that were added to the protocol after `old` was said."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {name: as_far_as(old[name], new[name]) for name in old if name in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [as_far_as(*pair) for pair in zip(old, new)]
    return new


def check_survey(node: Node, old: Json) -> None:
    new = survey(node)
    for part in old["survey"]:
        assert as_far_as(old["survey"][part], new[part]) == old["survey"][part], part


def check_log(node: Node, old: Json) -> None:
    events = read_log(node, "NEWS", **old["position"])[: len(old["log"])]
    assert as_far_as(old["log"], events) == old["log"]


def check_dedupe(node: Node, old: Json) -> None:
    client = node.client("ann")
    again = client.call("publish", domain="NEWS", topic="once", data="second", dedupe="news-1")
    assert again["seq"] == old["deduped"]["seq"]
    assert client.call("enqueue", **JOBS, data="twice", dedupe="job-1")["job"] == old["dedupedJob"]


def check_durable(node: Node) -> None:
    with node.client("ann") as client:
        client.call("subscribe", sub="d", domain="ORDERS", durable="audit")
        assert [it["data"] for it in client.take(90, "message")] == [str(n) for n in range(10, 100)]


def check_whole(node: Node, old: Json) -> None:
    check_dedupe(node, old)
    check_survey(node, old)
    check_durable(node)


def finish_work(node: Node, old: Json) -> None:
    client = node.client("bea")
    client.call("done", receipt=old["leased"]["receipt"])
    jobs = client.call("pull", **JOBS, max=10)["jobs"]
    ready = old["survey"]["ready"]
    assert [(it["job"], it.get("data")) for it in jobs] == [
        (it["job"], it.get("data")) for it in ready
    ]
    assert min(job["fence"] for job in jobs) > old["leased"]["fence"]
    client.call("done", receipts=[job["receipt"] for job in jobs])
    assert client.call("retry", **JOBS)["retried"] == 1
    assert [job["data"] for job in client.call("pull", **JOBS, max=10)["jobs"]] == ["dead"]

    buckets = client.call("pull", domain="JOBS", queue="shards", max=10)["jobs"]
    assert [(it["iteration"], it["bucket"]) for it in buckets] == [(1, 1), (1, 2)]
    boss = client.call("elect", domain="JOBS", name="boss")
    assert (boss["leader"], boss["fence"]) == ("ann", old["elected"]["fence"])
    client.call("inbox", domain="JOBS")
    letter = client.event("message")
    assert (letter["topic"], letter["data"], letter["sender"]) == ("greeting", "hello", "ann")


def publish_news(node: Node, count: int, data: str = "") -> list[Json]:
    write = {"op": "publish", "domain": "NEWS", "topic": "new", "retain": False}
    return list(node.client().call_all({**write, "data": f"{n}{data}"} for n in range(count)))


def test_a_store_left_by_kill_9_opens_whole_at_every_start(hub: Node, facts: Json) -> None:
    for _ in range(2):
        check_log(hub, facts["hub"])
        check_whole(hub, facts["hub"])
        hub.restart()
    finish_work(hub, facts["hub"])


def test_the_store_is_marked_so_that_the_older_version_refuses_it(hub: Node) -> None:
    assert hub.stop() == 0
    with contextlib.closing(sqlite3.connect(hub.store / "blaster.db")) as database:
        assert database.execute("PRAGMA user_version").fetchone()[0] > 1


def test_the_log_reads_on_from_old_messages_into_new_ones(hub: Node, facts: Json) -> None:
    old = facts["hub"]
    replies = publish_news(hub, 10)
    assert {reply["log"] for reply in replies} == {old["position"]["log"]}
    check_log(hub.restart(), old)
    later = read_log(hub, "NEWS", **old["position"])[len(old["log"]) :]
    assert [(it["seq"], it["data"]) for it in later] == [
        (reply["seq"], str(number)) for number, reply in enumerate(replies)
    ]


def test_old_values_outlive_the_trimming_of_the_old_log(hub: Node, facts: Json) -> None:
    old = facts["hub"]
    for _ in range(20):
        last = publish_news(hub, LOG_MESSAGES, "." * 2000)
    for _ in range(2):
        events = read_log(hub.restart(), "NEWS", **old["position"])
        assert events[0]["op"] == "gap"
        assert "logged/passing" not in [event.get("topic") for event in events]
        assert ("erased", "logged/gone") in [(it["op"], it.get("topic")) for it in events]
        assert [it["seq"] for it in events[-LOG_MESSAGES:]] == [it["seq"] for it in last]
        check_whole(hub, old)


def test_new_values_join_an_old_history_and_inherit_its_key(hub: Node, facts: Json) -> None:
    topics = ("logged/score", "trimmed/score")
    for topic in topics:
        hub.client().call("publish", domain="NEWS", topic=topic, data="3:0")
    hub.client().call("erase", domain="NEWS", topic="trimmed/large")
    client = hub.restart().client()
    for topic in topics:
        old = [it["data"] for it in facts["hub"]["survey"]["values"] if it["topic"] == topic]
        found = client.call("get", domain="NEWS", topic=topic, xpath="//team", history=10)
        assert [it["data"] for it in found["messages"]] == ["3:0", *old]
    assert client.call("get", domain="NEWS", topic="trimmed/large")["messages"] == []


def test_old_keys_are_stored_so_that_later_starts_take_writes_while_they_load(hub: Node) -> None:
    hub.client().call("get", domain="NEWS", topic="logged/score")
    assert hub.stop() == 0
    with contextlib.closing(sqlite3.connect(hub.store / "blaster.db")) as database:
        keys = {row[0] for row in database.execute("SELECT key FROM records")}
    assert {b"dNEWS\0\0\0m" + topic for topic in (b"logged/score", b"trimmed/score")} <= keys


def test_a_backup_restores_whole(cluster: Cluster, stores: Path, facts: Json) -> None:
    node = cluster.add("heron", hub_topology(cluster), HUB_SETTINGS)
    node.store.mkdir()
    shutil.copy(stores / "heron.backup", node.store / "blaster.db")
    new_log = publish_news(node.start(), 1)[0]["log"]
    assert new_log != facts["hub"]["position"]["log"]
    old = copy.deepcopy(facts["hub"])
    for part in ("values", "blue", "orders"):
        for value in old["survey"][part]:
            del value["log"]
    check_survey(node.restart(), old)
    check_dedupe(node, old)
    finish_work(node, old)


def test_a_socket_session_gets_what_waited_for_it(hub: Node, facts: Json) -> None:
    login(hub, "sue").publish("a", "new", PERSISTENT)
    joe = login(hub.restart(), "joe/1", callback=STAYS)
    assert (joe.reconnected, joe.secret) == (True, facts["session"]["secret"])
    updates = joe.take(15) + joe.drain()
    exact, by_key = facts["session"]["subscriptions"]

    def under(subscription: str) -> list[Any]:
        return [update for update in updates if update.subscription == subscription]

    assert texts(under(exact)) == [*map(str, range(12)), "new"]
    assert texts(under("__subId:PtP")) == ["direct"]
    assert [(it.content, it.properties["colour"]) for it in under(by_key)] == [(b"by key", b"red")]
    assert texts(login(hub, "eve").take(1)) == ["for eve"]


@pytest.mark.parametrize("hub_has_half", [True, False])
def test_an_edges_outbox_arrives_once_and_in_order(
    cluster: Cluster, stores: Path, hub_has_half: bool
) -> None:
    edge = upgraded(cluster.add("frodo", hub_topology(cluster)), stores)
    write = {"domain": "FIELD", "topic": "t", "data": "new", "headers": {"n": "new"}}
    assert edge.client("ann").call("publish", **write)["state"] == "queued"
    edge.restart()
    hub = cluster.add("heron", hub_topology(cluster))
    client = (upgraded(hub, stores) if hub_has_half else hub.start()).client("bea")
    wait_until(lambda: edge.wait_for_link(hub).get("queued", 0) == 0, "the outbox to empty")
    edge.restart().wait_for_link(hub)
    last = edge.client("ann").call("publish", **write | {"data": "end", "headers": {"n": "end"}})

    messages = read_log(hub, "FIELD", last["log"], 0)
    assert [it["data"] for it in messages] == [*FORWARDED, "new", "end"]
    for it in messages:
        assert (it["headers"]["n"], it["sender"]) == (it["data"], "ann")
        assert it["route"] == ["frodo", "heron"]
    jobs = client.call("pull", domain="FIELD", queue="q", max=10)["jobs"]
    assert [(job["data"], job["priority"]) for job in jobs] == [("first", 3), ("second", 3)]
    client.call("inbox", domain="FIELD")
    assert [it["data"] for it in client.take(2, "message") + client.drain()] == ["first", "second"]


def test_a_group_carries_on_and_fills_its_member_that_was_behind(
    cluster: Cluster, stores: Path, facts: Json
) -> None:
    old, etcd = facts["group"], Etcd(cluster)
    etcd.control("put", GROUP_RECORD, old["record"])
    group = add_group(cluster, etcd)
    for node in group.nodes:
        upgraded(node, stores)
    leader = group.settled()
    check_whole(leader, old)
    (written,) = publish_news(leader, 1)

    for node in group.others(cluster.nodes[old["behind"]]):
        node.wipe()
    leader = group.start()
    check_log(leader, old)
    assert read_log(leader, "NEWS", **old["position"])[-1]["seq"] == written["seq"]
    check_whole(leader, old)
    finish_work(leader, old)
