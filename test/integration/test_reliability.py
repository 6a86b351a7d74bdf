"""Nothing lost and nothing repeated, on real processes."""

import random

from raw import Raw, request
from support import Closed, clusternode, master, wait_until
from users import write_users


def test_20000_acknowledged_publishes_outlive_cuts_and_kills_once_each_and_in_order(cluster):
    heron, frodo, line = cluster.start_pair(master("NEWS"))
    faults = [line.cut, line.heal, line.heal, heron.restart, frodo.restart]
    schedule = faults * 8
    random.Random(1).shuffle(schedule)
    states, client = set(), frodo.client()

    for round, fault in enumerate(schedule):
        numbers = range(round * 500, round * 500 + 500)
        batch = [{"op": "publish", "domain": "NEWS", "topic": "t", "data": str(n)} for n in numbers]
        # Elsewhere, only the nodes themselves stand between a resend and a repeat.
        if fault == frodo.restart:
            batch = [it | {"dedupe": it["data"]} for it in batch]
        ids = client.request_all(batch)
        states.add(client.result(ids[0])["state"])
        fault()
        try:
            states.update(client.result(id)["state"] for id in ids[1:])
        except Closed:
            client = frodo.client()
            states.update(reply["state"] for reply in client.call_all(batch))
        if fault == frodo.restart:
            client = frodo.client()

    line.heal()
    wait_until(lambda: frodo.wait_for_link(heron)["queued"] == 0, "the outbox to empty")
    end = heron.post("publish", domain="NEWS", topic="t", data="end").json
    fan = frodo.subscriber(domain="NEWS", after=[{"log": end["log"], "seq": 0}])
    got = [it["data"] for it in fan.take(20_001, "message", timeout=120)]
    assert got == [*map(str, range(20_000)), "end"]
    assert states == {"committed", "queued"}


def test_beside_a_stalled_subscriber_memory_levels_off_and_the_others_miss_nothing(cluster):
    node = cluster.start(settings={"limits/logMemoryBytes": "32MiB"})
    stalled, healthy = node.subscriber(topic="t"), node.subscriber(topic="t")
    stalled.stall()
    message = request("publish", topic="t", data="x" * 16_000)

    resident, last = [], 0
    with Raw.websocket(node.port) as publisher:
        for _ in range(20):
            publisher.send(message * 1000)
            got = [it["seq"] for it in healthy.take(1000, "message")]
            assert got == list(range(last + 1, last + 1001))
            last = got[-1]
            resident.append(node.rss())
    # 160 MB went through in the second half alone.
    assert node.sanitized or resident[-1] - resident[9] < 16 << 20

    stalled.resume()
    seen = []
    while not seen or seen[-1].get("seq") != last or seen[-1]["op"] == "gap":
        seen.append(stalled.event())
    assert [it["op"] for it in seen].count("gap") == 1


def test_a_slave_whose_login_is_refused_keeps_its_writes_and_keeps_trying(cluster, tmp_path):
    users = write_users(tmp_path / "users", frodo="another", ann="secret")
    topology = cluster.clusternode("heron", master("NEWS")) + clusternode("frodo", None)
    rights = {"security/write[frodo]": "NEWS", "security/read[ann]": "NEWS"}
    heron = cluster.start("heron", topology, {"security/htpasswd": users, **rights})
    frodo = cluster.start("frodo", topology, {"passwd[frodo]": "secret"})
    fan = heron.client("ann", "secret")
    fan.call("subscribe", sub="s", domain="NEWS")
    frodo.wait_for_log("wrong user or password")
    assert frodo.post("publish", domain="NEWS", topic="t", data="kept").json["state"] == "queued"

    write_users(users, frodo="secret", ann="secret")
    heron.reload()
    assert fan.event("message")["data"] == "kept"
