"""Replica groups on real processes, with a real etcd."""

import contextlib
import sqlite3
import time

import pytest

from support import BlasterError, Certificates, free_port, http, master, wait_until
from support.groups import (
    DOMAIN,
    Etcd,
    Group,
    Publisher,
    check_numbers,
    seconds_to_commit,
    status_of,
    subscribe_to_numbers,
    wait_for_problem,
)

QUEUE = {"domain": DOMAIN, "queue": "work"}


@pytest.fixture(scope="module")
def etcd(module_cluster):
    return Etcd(module_cluster)


@pytest.fixture
def group(cluster, etcd):
    return Group(cluster, etcd.url)


def publish(node, topic, data):
    return node.client().call("publish", domain=DOMAIN, topic=topic, data=data)


def value(node, topic):
    reply = node.client().call("get", domain=DOMAIN, topic=topic)
    assert not reply.get("stale")
    return reply["messages"][0]["data"]


def enqueue_many(node, count, size):
    jobs = ({"op": "enqueue", **QUEUE, "data": f"{n:<{size}}"} for n in range(count))
    client = node.client()
    client.call_all(jobs)
    wait_until(lambda: client.call("stats", **QUEUE)["ready"] == count, "the jobs' commit")


def check_many(node, count):
    client, numbers = node.client(), []
    while jobs := client.call("pull", **QUEUE, max=100)["jobs"]:
        numbers += [int(job["data"].rstrip()) for job in jobs]
    assert numbers == list(range(count))


def test_status_shows_the_group_at_every_member(group):
    leader = group.start()
    for node in group.nodes:
        status = status_of(node)
        assert (status["group"], status["leader"]) == (group.name, leader.id)
        assert status["term"] == status_of(leader)["term"] >= 1
        assert sorted(status["members"]) == status["inSync"] == ["bilbo", "frodo", "heron"]


def test_killing_the_leader_under_load_loses_and_repeats_nothing(group, cluster):
    group.start()
    slave = cluster.start("sam", group.topology(node.id for node in group.nodes))
    for node in group.nodes:
        slave.wait_for_link(node)
    subscriber = subscribe_to_numbers(slave)
    with Publisher(slave) as publisher:
        for _ in range(3):
            publisher.wait_for_commits()
            group.leader().kill()
            publisher.wait_for_commits()
            group.start()
    check_numbers(subscriber, publisher.accepted)


def test_a_client_of_the_dead_leader_resumes_at_another_member(group):
    leader = group.start()
    entry, other = group.others(leader)
    first = subscribe_to_numbers(leader)
    with Publisher(entry) as publisher:
        publisher.wait_for_commits()
        leader.kill()
        publisher.wait_for_commits()
    first.wait_closed()
    seen = list(first.events)
    after = [{"log": seen[-1]["log"], "seq": seen[-1]["seq"]}]
    second = other.subscriber(domain=DOMAIN, topic=Publisher.TOPIC, after=after)
    seen += second.take(publisher.accepted - len(seen), "message")
    assert [int(message["data"]) for message in seen] == list(range(publisher.accepted))
    assert {message["log"] for message in seen} == {after[0]["log"]}


def test_a_leader_stopped_past_an_election_grants_nothing_on_waking(group):
    old = group.start()
    entry = group.others(old)[0]
    subscriber = subscribe_to_numbers(entry)
    enqueue_many(old, 1, 1)
    publish(old, "score", "old")
    late = old.client()
    with Publisher(entry) as publisher:
        publisher.wait_for_commits()
        old.pause()
        requests = late.request_all(
            [
                {"op": "pull", **QUEUE},
                {"op": "elect", "domain": DOMAIN, "name": "boss", "candidate": "late"},
                {"op": "get", "domain": DOMAIN, "topic": "score"},
            ]
        )
        new = group.leader(among=group.others(old))
        holder = new.client()
        (job,) = holder.call("pull", **QUEUE)["jobs"]
        assert holder.call("elect", domain=DOMAIN, name="boss", candidate="prompt")["elected"]
        publish(new, "score", "new")
        old.resume()
        pulled, elected, got = map(late.reply, requests)
        publisher.wait_for_commits()

    assert not pulled.get("jobs")
    assert not elected.get("elected")
    assert got.get("stale") or [it["data"] for it in got.get("messages", [])] in ([], ["new"])
    holder.call("done", receipt=job["receipt"])
    check_numbers(subscriber, publisher.accepted)


def test_a_minority_never_answers_committed_and_says_why(group):
    leader = group.start()
    client = leader.client()
    with Publisher(leader) as publisher:
        publisher.wait_for_commits()
        for node in group.others(leader):
            node.kill()
        assert publish(leader, "alone", "x")["state"] == "queued"
    wait_for_problem(leader, "the majority is lost")
    with pytest.raises(BlasterError, match="^unavailable: .*the majority is lost"):
        client.call("pull", **QUEUE)

    group.start()
    last = str(publisher.accepted - 1)
    wait_until(lambda: value(leader, Publisher.TOPIC) == last, "the queued publishes")


def test_with_etcd_down_a_healthy_group_carries_on(cluster):
    etcd = Etcd(cluster)
    group = Group(cluster, etcd.url)
    leader = group.start()
    entry = group.others(leader)[0]
    subscriber = subscribe_to_numbers(entry)
    with Publisher(entry) as publisher:
        etcd.process.kill()
        wait_for_problem(leader, "etcd is out of reach")
        publisher.wait_for_commits()

        leader.kill()
        wait_for_problem(entry, "etcd is out of reach")
        assert not status_of(entry).get("leader")
        etcd.process.start()
        publisher.wait_for_commits()
    check_numbers(subscriber, publisher.accepted)


def test_a_full_etcd_is_named_while_the_group_still_serves(cluster):
    etcd = Etcd(cluster)
    leader = Group(cluster, etcd.url).start()
    member = http(etcd.url + "/v3/maintenance/status", {}).json["header"]["member_id"]
    alarm = {"action": "ACTIVATE", "alarm": "NOSPACE", "memberID": member}
    assert http(etcd.url + "/v3/maintenance/alarm", alarm).status == 200
    wait_for_problem(leader, "space")
    assert publish(leader, "t", "still")["state"] == "committed"
    etcd.control("alarm", "disarm")
    wait_until(lambda: "problem" not in status_of(leader), "the problem to end")


def test_a_missing_etcd_is_named_in_status_and_in_errors(cluster):
    url = f"http://127.0.0.1:{free_port()}"
    (node,) = Group(cluster, url, ["heron"]).nodes
    node.start()
    wait_for_problem(node, f"etcd is out of reach: {url} (Connection refused)")
    with pytest.raises(BlasterError, match="^unavailable: .*etcd is out of reach"):
        node.client().call("pull", **QUEUE)


def test_etcd_urls_that_refuse_hang_or_are_not_etcd_are_passed_over(cluster, etcd, node):
    silent = cluster.proxy(etcd.port)
    silent.black_hole()
    ports = (free_port(), silent.port, node.port, etcd.port)
    group = Group(cluster, ",".join(f"http://127.0.0.1:{port}" for port in ports), ["frodo"])
    assert publish(group.start(), "t", "x")["state"] == "committed"


def test_etcd_over_tls_is_verified_and_shown_the_nodes_certificate(cluster, certificates, tmp_path):
    etcd = Etcd(cluster, certificates)
    (wary,) = Group(
        cluster, etcd.url, ["heron"], {"tls/ca": Certificates(tmp_path / "other").ca}
    ).nodes
    wary.start()
    wait_for_problem(wary, "certificate")

    group = Group(cluster, etcd.url, ["frodo"], tls=certificates)
    assert publish(group.start(), "t", "x")["state"] == "committed"


def test_sigterm_hands_over_before_the_leader_exits(group):
    leader = group.start()
    entry = group.others(leader)[0]
    subscriber = subscribe_to_numbers(entry)
    term = status_of(entry)["term"]
    with Publisher(entry) as publisher:
        publisher.wait_for_commits()
        assert leader.stop() == 0
        assert f"term {term + 1}, leader" in leader.log()
        publisher.wait_for_commits()
    assert "handing over" in leader.log()
    check_numbers(subscriber, publisher.accepted)


def test_a_wiped_member_refills_while_the_group_serves_and_can_then_lead(group):
    leader = group.start()
    wiped, other = group.others(leader)
    enqueue_many(leader, 300, 10_000)
    wiped.wipe()
    with Publisher(other) as publisher:
        group.start()
        publisher.wait_for_commits()
    assert "the snapshot is installed" in wiped.log()

    leader.wipe()
    other.wipe()
    assert group.start() is wiped
    check_many(other, 300)
    assert value(leader, Publisher.TOPIC) == str(publisher.accepted - 1)


def test_a_single_master_becomes_a_group_and_a_single_master_again(group, cluster):
    heron, frodo, bilbo = group.nodes
    together = frodo.properties.read_text()
    frodo.properties.write_text(cluster.clusternode("frodo", master(DOMAIN)))
    enqueue_many(frodo.start(), 200, 10_000)
    before = publish(frodo, "score", "1:0")
    frodo.kill()

    heron.start()
    bilbo.start()
    wait_for_problem(heron, "waiting for frodo")
    frodo.properties.write_text(together)
    group.start()
    frodo.wipe()
    group.leader()
    assert value(bilbo, "score") == "1:0"
    after = publish(group.leader(), "score", "2:0")
    assert (after["log"], after["state"]) == (before["log"], "committed")
    assert after["seq"] > before["seq"]

    heron.kill()
    bilbo.kill()
    bilbo.properties.write_text(cluster.clusternode("bilbo", master(DOMAIN)))
    assert value(bilbo.start(), "score") == "2:0"
    check_many(bilbo, 200)


def test_a_damaged_member_is_repaired_from_the_others(group):
    leader = group.start()
    damaged = group.others(leader)[0]
    for topic in ("before", "score", "after"):
        publish(leader, topic, f"the true {topic}")
    assert damaged.stop() == 0
    database = damaged.store / "blaster.db"
    stored = database.read_bytes()
    assert b"the true score" in stored
    database.write_bytes(stored.replace(b"the true score", b"the fake score"))
    damaged.start().wait_for_log("the snapshot is installed")
    group.settled()
    for node in group.others(damaged):
        node.wipe()
    assert value(group.start(), "score") == "the true score"


@pytest.mark.parametrize(
    "start, order", [(b"dJOBS", "ASC"), (b"dJOBS", "DESC"), (b"r", "ASC")], ids=str
)
def test_damage_at_the_edge_of_a_groups_records_spares_the_members_own(group, start, order):
    leader = group.start()
    damaged = group.others(leader)[0]
    for score in ("1:0", "2:0", "3:0"):
        publish(leader, "score", score)
    for domain in ("", "ZOO"):
        damaged.client().call("enqueue", domain=domain, queue="q", data="own")
    assert damaged.stop() == 0
    with contextlib.closing(sqlite3.connect(damaged.store / "blaster.db")) as store, store:
        edge = f"SELECT key FROM records WHERE key BETWEEN ? AND ? ORDER BY key {order} LIMIT 1"
        spoil = f"UPDATE records SET sum = sum + 1 WHERE key = ({edge})"
        assert store.execute(spoil, (start, start + b"\xff")).rowcount == 1
    damaged.start().wait_for_log("the snapshot is installed")
    group.settled()
    assert value(damaged, "score") == "3:0"
    for domain in ("", "ZOO"):
        assert damaged.client().call("pull", domain=domain, queue="q")["jobs"][0]["data"] == "own"


def test_a_members_own_domain_joins_its_group_in_a_rolling_restart(group, cluster):
    ids = [node.id for node in group.nodes]
    owner = group.nodes[-1]
    own = cluster.clusternode(owner.id, master(DOMAIN, group=group.name), master("NEWS"))
    for node in group.nodes:
        node.properties.write_text(group.topology(ids[:-1]) + own)
    group.start()
    owner.client().call("publish", domain="NEWS", topic="t", data="from before")

    rule = master(DOMAIN, "NEWS", group=group.name)
    for node in reversed(group.nodes):
        assert node.stop() == 0
        node.properties.write_text("".join(cluster.clusternode(id, rule) for id in ids))
        group.start()
    owner.wipe()
    (message,) = group.leader().client().call("get", domain="NEWS", topic="t")["messages"]
    assert message["data"] == "from before"


def test_the_largest_messages_are_replicated(cluster, etcd):
    # An unoptimised build spends longer than the default timeout on parsing one.
    group = Group(cluster, etcd.url, settings={"cluster/electionTimeout": 3000})
    leader = group.start()
    enqueue_many(leader, 2, 16 << 20)
    leader.wipe()
    check_many(group.leader(), 2)


def test_a_member_is_replaced_by_a_reload(group):
    gone = group.start()
    enqueue_many(gone, 100, 100)
    gone.wipe()
    staying = group.others(gone)
    ids = [*(node.id for node in staying), "sam"]
    for node in staying:
        node.reload(group.topology(ids))
    group.nodes = [*staying, group.add("sam", ids)]
    group.start()
    for node in staying:
        node.wipe()
    check_many(group.start(), 100)


def test_a_lease_is_neither_cut_short_nor_renewed_by_a_failover(group):
    leader = group.start()
    entry = group.others(leader)[0]
    enqueue_many(entry, 2, 1)
    (kept,) = entry.post("pull", **QUEUE, lease=60_000).json["jobs"]
    start = time.monotonic()
    (dropped,) = entry.post("pull", **QUEUE, lease=2000).json["jobs"]

    # A lease that began anew with each leader would outlast this loop.
    def fail_over_and_pull():
        group.leader().kill()
        return group.start().post("pull", **QUEUE, wait=500).json.get("jobs")

    (again,) = wait_until(fail_over_and_pull, "the short lease to end")
    assert time.monotonic() - start >= 2
    assert (again["job"], again["attempt"]) == (dropped["job"], 2)
    assert again["fence"] > dropped["fence"]
    with pytest.raises(BlasterError, match="^stale_lease"):
        entry.client().call("done", receipt=dropped["receipt"])
    entry.client().call("done", receipt=kept["receipt"])


def test_a_leadership_that_is_extended_at_another_member_outlives_its_node(cluster, etcd):
    group = Group(cluster, etcd.url, settings={"cluster/grace": 3000})
    leader = group.start()
    client = leader.client()
    election = {"domain": DOMAIN, "name": "nightly"}
    won = client.call("elect", **election, candidate="ann", lease=60_000)
    peers = {"domain": DOMAIN, "registry": "peers"}
    client.call("register", **peers, set="Up", ids=["ann"], ephemeral=True)
    leader.kill()

    client = group.leader().client()
    client.call("extend", receipt=won["receipt"], lease=60_000)
    wait_until(lambda: not client.call("query", **peers, where="Up")["ids"], "the grace to end")
    assert client.call("elect", **election).get("fence") == won["fence"]
    client.close()
    client = group.leader().client()
    wait_until(lambda: "leader" not in client.call("elect", **election), "the leadership to end")


def test_a_lost_record_stops_the_group_until_an_operator_recovers_it(group, etcd):
    leader = group.start()
    publish(leader, "score", "3:0")
    key = f"/blaster/groups/{group.name}"
    etcd.control("del", key)
    for node in group.nodes:
        wait_for_problem(node, f"etcdctl put {key} recover")
        assert not status_of(node).get("leader")
    seconds_to_commit(leader, lambda: etcd.control("put", key, "recover"))
    assert value(group.settled(), "score") == "3:0"
