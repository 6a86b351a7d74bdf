"""Keys, limits, schedules, results and purge on real nodes, asked at a slave of two partitions."""

import time

import pytest

from support import BlasterError, master, wait_until

Q = {"domain": "JOBS", "queue": "shop"}


@pytest.fixture
def nodes(cluster):
    topology = (
        cluster.clusternode("heron", master("JOBS", partition=0))
        + cluster.clusternode("avalon", master("JOBS", partition=1))
        + cluster.clusternode("frodo")
    )
    started = [cluster.start(name, topology) for name in ("heron", "avalon", "frodo")]
    for index, node in enumerate(started):
        for other in started[:index]:
            node.wait_for_link(other)
    return started


def pull(client, **fields):
    return client.call("pull", **Q, **fields)["jobs"]


def wall():
    return int(time.time() * 1000)


def test_an_order_is_charged_once_in_turn_and_its_result_survives_a_kill(nodes):
    shop, worker = nodes[2].client(), nodes[2].client()
    first = shop.call("enqueue", **Q, data="charge", key="order-7", unique="charge-7")["job"]
    assert shop.call("enqueue", **Q, data="again", key="order-7", unique="charge-7")["job"] == first
    shop.call("enqueue", **Q, data="ship", key="order-7", priority=9)
    answer = shop.request("result", **Q, job=first, wait=20_000)

    worker.call("worker", **Q, name="till-1")
    (job,) = pull(worker, max=9)
    worker.call("extend", receipt=job["receipt"], progress=0.5)
    (seen,) = shop.call("peek", **Q, state="leased")["jobs"]
    assert (seen["key"], seen["worker"], seen["progress"]) == ("order-7", "till-1", 0.5)
    assert seen["age"] >= 0
    worker.call("done", receipt=job["receipt"], data64="/wA=", headers={"paid": "yes"})
    assert shop.result(answer)["data64"] == "/wA="

    for node in nodes[:2]:
        node.restart()
    result = wait_until(lambda: nodes[2].post("result", **Q, job=first).json.get("headers"), "it")
    assert result == {"paid": "yes"}
    assert [job["data"] for job in pull(worker, wait=20_000)] == ["ship"]


def test_limits_backoff_snooze_and_purge_hold_for_all_partitions(nodes):
    client = nodes[2].client()
    settings = client.call("configure", **Q, paused=True, concurrency=3, backoff=3_600_000)
    assert (settings["concurrency"], settings["rate"], settings["per"]) == (3, 0, 1000)
    client.call_all({"op": "enqueue", **Q, "data": str(n)} for n in range(20))
    assert pull(client) == [] and client.call("stats", **Q)["paused"]

    client.call("configure", **Q, paused=False)
    failed, snoozed, hopeless = pull(client, max=9)
    assert pull(nodes[0].client()) == []
    client.call("fail", receipt=failed["receipt"])
    client.call("fail", receipt=snoozed["receipt"], snooze=True, delay=600_000)
    client.call("fail", receipt=hopeless["receipt"], dead=True, reason="no such card")
    client.call("enqueue", **Q, data="sale", at=wall() + 1_800_000)
    delayed = client.call("peek", **Q, state="delayed")["jobs"]
    assert [(round((job["at"] - wall()) / 60_000), job["attempt"]) for job in delayed] == [
        (10, 0),
        (30, 0),
        (60, 1),
    ]
    assert client.call("result", **Q, job=hopeless["job"])["reason"] == "no such card"
    removed = [client.call("purge", **Q, state=s)["removed"] for s in ("dead", "delayed", "ready")]
    assert removed == [1, 3, 17]


def test_a_schedule_outlives_a_kill_and_is_listed_until_it_is_ended(nodes):
    client = nodes[2].client()
    nightly = {"name": "nightly", "data": "report", "cron": "30 2 * * *", "timezone": "Asia/Tokyo"}
    tick = client.call("schedule", **Q, **nightly)["at"]
    assert time.gmtime(tick // 1000)[3:6] == (17, 30, 0)
    client.call("schedule", **Q, name="often", data="sweep", every=100)

    nodes[0].restart()
    client = nodes[0].client()
    nodes[0].wait_for_link(nodes[1])
    assert client.call("schedule", **Q, **nightly)["at"] == tick
    client.call("purge", **Q, state="ready")
    assert pull(client, wait=20_000)[0]["data"] == "sweep"
    assert client.call("unschedule", domain="JOBS", name="often")["removed"] == 1
    (listed,) = client.call("list", domain="JOBS", kind="schedules")["items"]
    assert (listed["name"], listed["queue"], listed["next"]) == ("nightly", "shop", tick)


def test_a_payload_comes_back_as_it_was_sent_by_every_way_out_of_a_flowing_queue(node):
    text = 'a "quote", a \\, a\nline and \U0001f3c9'
    client = node.client()
    client.call("enqueue", queue="q", data="so that the queue flows")
    client.call("pull", queue="q")
    client.call_all({"op": "enqueue", "queue": "q", "data": text} for _ in range(3))
    jobs = client.call("pull", queue="q")["jobs"] + node.post("pull", queue="q").json["jobs"]
    jobs += client.call("peek", queue="q")["jobs"]
    node.restart()
    jobs += node.client().call("pull", queue="q")["jobs"]
    assert [job["data"] for job in jobs] == [text] * 4


def test_large_results_reach_all_who_wait_at_a_slave_and_over_http(nodes):
    client, report = nodes[2].client(), "x" * 100_000
    job = client.call("enqueue", **Q, data="report")["job"]
    waits = [client.request("result", **Q, job=job, wait=20_000) for _ in range(20)]
    client.call("done", receipt=pull(client)[0]["receipt"], data=report, contentType="text/plain")
    answers = [client.result(wait) for wait in waits]
    answers.append(nodes[1].post("result", **Q, job=job, wait=20_000).json)
    assert {(one["data"], one["contentType"]) for one in answers} == {(report, "text/plain")}


def test_what_could_never_work_is_refused_with_its_cause(node):
    client = node.client()
    for op, fields, cause in [
        ("enqueue", {"delay": 2000, "ttl": 1000}, "could never run"),
        ("enqueue", {"at": wall() + 60_000, "ttl": 1000}, "could never run"),
        ("enqueue", {"at": wall(), "delay": 1}, "give one"),
        ("enqueue", {"at": wall() * 1000}, "milliseconds"),
        ("schedule", {"name": "s", "cron": "0 25 * * *"}, "'25' as its hour"),
        ("schedule", {"name": "s", "cron": "@daily", "timezone": "Europe/Berlim"}, "Berlim"),
    ]:
        with pytest.raises(BlasterError, match=f"^bad_request.*{cause}"):
            client.call(op, queue="q", data="", **fields)
    assert client.call("list", kind="queues")["items"] == []
