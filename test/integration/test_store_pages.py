"""Broken pages of the store's file, as opposed to records that fail their checksum."""

import contextlib
import resource
import shutil
import sqlite3

import pytest

from support import Closed, Cluster, groups, master, wait_until

PAGE_BYTES = 16384
COUNT = 150


def numbered(kind, number):
    return f"{kind} {number:03} " + "x" * 300


def fill(client, domain=""):
    """A commit each, so that each has a record of its own."""
    for number in range(COUNT):
        client.call("publish", domain=domain, topic=f"t{number}", data=numbered("value", number))
        client.call("enqueue", domain=domain, queue="q", data=numbered("job", number))
        client.call("register", domain=domain, registry="r", set="s", ids=[numbered("id", number)])


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    """A stopped node's store, with a backup beside it."""
    with Cluster(tmp_path_factory.mktemp("filled")) as cluster:
        node = cluster.start()
        fill(node.client())
        node.blaster("backup", node.store.parent / "heron.backup")
        assert node.stop() == 0
    return node.store


@pytest.fixture
def node(cluster, filled):
    node = cluster.add("heron")
    shutil.copytree(filled, node.store)
    return node


def break_page(node, offset):
    with open(node.store / "blaster.db", "r+b") as file:
        file.seek(offset - offset % PAGE_BYTES)
        file.write(bytes(PAGE_BYTES))


def leaves(node):
    """The offsets of those of the records' table, in the order of their keys."""
    with contextlib.closing(sqlite3.connect(node.store / "blaster.db")) as database:
        database.execute("VACUUM")  # Pages may hold stale copies of what has moved.
        query = "SELECT pgoffset FROM dbstat WHERE name = 'records' AND pagetype = 'leaf'"
        return [offset for (offset,) in database.execute(query + " ORDER BY path")]


def page_with(node, text):
    offsets = leaves(node)
    whole = (node.store / "blaster.db").read_bytes()
    return next(at for at in offsets if text.encode() in whole[at : at + PAGE_BYTES])


def break_page_with(node, text):
    break_page(node, page_with(node, text))


def values(node, domain=""):
    return node.client().call("get", domain=domain, topic="#", limit=1000)["messages"]


def jobs(node):
    return node.client().call("pull", queue="q", max=1000)["jobs"]


def test_a_start_that_meets_a_broken_page_serves_the_rest(node):
    break_page_with(node, "value 07")
    node.start()
    assert "are lost" in node.log()
    assert (node.store / "blaster.db.damaged").exists()
    assert COUNT - 60 < len(values(node)) < COUNT
    assert len(jobs(node)) == COUNT
    node.client().call("publish", topic="t75", data="again")
    assert "again" in [value["data"] for value in values(node.restart())]


def test_values_outlast_the_page_with_their_logs_state_and_none_overrides_a_newer_one(node):
    break_page_with(node, "d\0\0\0h")
    assert len(values(node.start())) > COUNT - 60
    node.client().call("publish", topic="t140", data="again")
    assert "again" in [value["data"] for value in values(node.restart())]


def test_jobs_whose_states_were_in_the_first_page_are_kept_as_dead(cluster):
    node = cluster.start()
    client = node.client()
    for number in range(COUNT):
        client.call("enqueue", queue="q", data=numbered("job", number))
    assert node.stop() == 0
    break_page(node, leaves(node)[0])
    dead = node.start().client().call("peek", queue="q", state="dead", limit=1000)["jobs"]
    assert len(dead) > COUNT - 60


def test_without_room_for_the_copy_the_node_serves_on_and_salvages_once_there_is(node):
    break_page_with(node, "id 07")
    (node.store / "blaster.db.broken").touch()
    node.rlimits = {resource.RLIMIT_FSIZE: (node.store / "blaster.db").stat().st_size - 1}
    assert len(values(node.start())) == COUNT
    assert "make room" in node.log()

    node.rlimits = {}
    assert len(jobs(node.restart())) == COUNT
    assert (node.store / "blaster.db.damaged").exists()


def test_a_node_that_needs_the_page_and_cannot_salvage_stops_and_says_why(node):
    break_page_with(node, "value 07")
    (node.store / "blaster.db.damaged").touch()
    assert node.start(wait=False).wait() == 1
    assert "blaster.db.damaged elsewhere" in node.log()
    assert node.log().count("starting again") == 1


def test_a_commit_that_meets_a_broken_page_loses_nothing_that_was_acknowledged(node):
    break_page_with(node, "id 07")
    client = node.start().client()
    client.call("enqueue", queue="q", data="only in the log")
    with pytest.raises(Closed):
        client.call("delete", registry="r", force=True)
    node.wait_for_log("the damaged file is kept")
    wait_until(lambda: node.log().count("is ready") == 2, "the node to serve again")
    assert len(jobs(node)) == COUNT + 1
    assert len(values(node)) == COUNT


def test_resuming_in_a_broken_page_ends_that_subscription_alone(cluster):
    heron, frodo, _ = cluster.start_pair(master("NEWS"))
    fan, client = heron.subscriber(domain="NEWS"), heron.client()
    for number in range(COUNT):
        client.call("publish", domain="NEWS", topic="t", data=numbered("value", number))
    seen = fan.take(COUNT)[70]
    position = {name: seen[name] for name in ("log", "seq", "time")}
    for _ in range(40):  # More than the cache of pages holds.
        client.call("publish", domain="NEWS", topic="t", data="x" * 100_000)
    assert heron.stop() == 0
    offset = page_with(heron, "value 070")
    client = heron.start().client()
    client.call("get", domain="NEWS", topic="t")
    break_page(heron, offset)

    for node in (frodo, heron):
        fan = node.subscriber(domain="NEWS", after=[position])
        assert fan.event("error")["code"] == "not_found"
    client.call("ping")


@pytest.mark.parametrize("page", [0, 2], ids=["of the file", "of the records"])
def test_without_the_first_page_the_node_asks_for_a_backup_and_starts_on_that(node, filled, page):
    break_page(node, page * PAGE_BYTES)
    assert node.start(wait=False).wait() == 1
    assert "move the store's directory aside and restore a backup" in node.log()

    node.store.rename(node.store.with_suffix(".old"))
    node.store.mkdir()
    shutil.copy(filled.parent / "heron.backup", node.store / "blaster.db")
    assert len(values(node.start())) == len(jobs(node)) == COUNT


@pytest.mark.parametrize("text", ["id 000", "id 07"], ids=["where its domain begins", "inside"])
def test_a_member_with_a_broken_page_gets_everything_back_from_its_group_once(cluster, text):
    group = groups.Group(cluster, groups.Etcd(cluster).url)
    fill(group.start().client(), groups.DOMAIN)
    member = group.others(group.settled())[0]
    assert member.stop() == 0
    break_page_with(member, text)
    member.start(wait=False).wait_for_log("the damaged file is kept")
    wait_until(lambda: "is installed" in member.log().split("file is kept as")[1], "a snapshot")
    group.settled()
    assert member.stop() == 0
    group.start()
    assert "is damaged" not in member.log()
    assert member.stop() == 0
    with contextlib.closing(sqlite3.connect(member.store / "blaster.db")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        keys = b"".join(key for (key,) in database.execute("SELECT key FROM records"))
    assert all(numbered("id", number).encode() in keys for number in range(COUNT))
