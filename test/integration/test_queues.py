"""Queues, buckets, elections, registries and inboxes on real nodes."""

import pytest

from support import BlasterError, master, wait_until

Q = {"domain": "JOBS", "queue": "encode"}


@pytest.fixture
def pair(cluster):
    topology = cluster.clusternode("heron", master("JOBS")) + cluster.clusternode("frodo")
    heron, frodo = cluster.start("heron", topology), cluster.start("frodo", topology)
    frodo.wait_for_link(heron)
    return heron, frodo


class OverHttp:
    def __init__(self, node):
        self._node = node

    def call(self, op, /, **fields):
        response = self._node.post(op, **fields)
        if response.status != 200:
            raise BlasterError(response.json)
        return response.json


@pytest.fixture(params=["master-websocket", "master-http", "slave-websocket", "slave-http"])
def client(request, pair):
    node = pair["slave" in request.param]
    return OverHttp(node) if "http" in request.param else node.client()


def payloads(reply):
    return [job["data"] for job in reply["jobs"]]


def counts(client):
    stats = client.call("stats", **Q)
    return [stats[name] for name in ("ready", "delayed", "leased", "dead")]


def check_the_life_of_jobs(client):
    assert client.call("configure", **Q, maxAttempts=1)["maxAttempts"] == 1
    ids = {
        data: client.call("enqueue", **Q, data=data, priority=priority)["job"]
        for data, priority in {
            "low": -(2**31),
            "high": 2**31 - 1,
            "moved": 0,
            "gone": 0,
        }.items()
    }
    client.call("enqueue", **Q, data64="/wA=", delay=3_600_000, headers={"k": "v"})
    client.call("modify", **Q, job=ids["moved"], priority=5, data="changed")
    client.call("cancel", **Q, job=ids["gone"])
    (delayed,) = client.call("peek", **Q, state="delayed")["jobs"]
    assert (delayed["data64"], delayed["headers"]) == ("/wA=", {"k": "v"})

    high, changed = client.call("pull", **Q, max=2)["jobs"]
    assert (high["job"], changed["data"], high["attempt"]) == (ids["high"], "changed", 1)
    with pytest.raises(BlasterError, match="^conflict"):
        client.call("cancel", **Q, job=high["job"])
    client.call("extend", receipt=high["receipt"], lease=60_000)
    client.call("done", receipt=high["receipt"])
    client.call("done", receipts=[high["receipt"]])
    client.call("fail", receipt=changed["receipt"], reason="no codec")
    with pytest.raises(BlasterError, match="^stale_lease"):
        client.call("done", receipt=changed["receipt"])
    assert counts(client) == [1, 1, 0, 1]
    assert client.call("peek", **Q, state="dead")["jobs"][0]["reason"] == "no codec"
    assert client.call("retry", **Q)["retried"] == 1
    (item,) = client.call("list", domain="JOBS", kind="queues")["items"]
    assert (item["name"], item["ready"]) == ("encode", 2)

    with pytest.raises(BlasterError, match="^conflict"):
        client.call("delete", **Q)
    client.call("delete", **Q, force=True)
    assert client.call("pull", **Q, wait=20)["jobs"] == []


def check_buckets_and_elections(client):
    client.call("buckets", **Q, count=2, period=3_600_000)
    jobs = client.call("pull", **Q, max=5)["jobs"]
    assert [(job["iteration"], job["bucket"]) for job in jobs] == [(1, 0), (1, 1)]
    assert 0 < client.call("pull", **Q)["retryIn"] <= 3_600_000

    boss = {"domain": "JOBS", "name": "boss"}
    won = client.call("elect", **boss, candidate="ann")
    lost = client.call("elect", **boss, candidate="joe")
    assert (won["elected"], lost["elected"], lost["leader"]) == (True, False, "ann")
    client.call("done", receipt=won["receipt"])
    assert client.call("elect", **boss, candidate="joe")["fence"] > won["fence"]


def check_registries(client):
    users = {"domain": "JOBS", "registry": "users"}
    assert client.call("register", **users, set="Active", ids=["ann", "bea", "joe"])["added"] == 3
    client.call("register", **users, set="Age", ids=["ann"], value=41.5)
    client.call("register", **users, set="Age", ids=["joe", "zoe"], value=9)
    young = {"and": ["Active", {"not": {"set": "Age", "from": 10}}]}
    page = client.call("query", **users, where=young, limit=1)
    rest = client.call("query", **users, where=young, page=page["next"])
    assert (page["ids"], rest["ids"], "next" in rest) == (["bea"], ["joe"], False)
    assert client.call("unregister", **users, ids=["joe"])["removed"] == 1
    assert client.call("query", **users, where={"or": ["Active", "Age"]}, count=True)["count"] == 3


def test_every_op_works_at_any_node_over_either_transport(client):
    check_the_life_of_jobs(client)
    check_buckets_and_elections(client)
    check_registries(client)


def test_pipelined_requests_on_a_queue_take_effect_in_order(pair):
    for node in pair:
        round = [{"op": "enqueue", **Q, "data": "x"}, {"op": "pull", **Q, "max": 9}]
        wipe = [round[0], {"op": "delete", **Q, "force": True}]
        replies = node.client().call_all((round + wipe) * 50)
        assert [len(reply["jobs"]) for reply in replies[1::4]] == [1] * 50


def test_jobs_leases_and_dones_survive_kill_9(pair):
    heron, frodo = pair
    client = frodo.client()
    client.call_all({"op": "enqueue", **Q, "data": str(n), "priority": n % 7} for n in range(2000))
    order = [str(n) for n in sorted(range(2000), key=lambda n: -(n % 7))]
    finished = client.call("pull", **Q, max=500)["jobs"]
    client.call("done", receipts=[job["receipt"] for job in finished])
    (held,) = client.call("pull", **Q, lease=600_000)["jobs"]

    heron.restart()
    wait_until(lambda: frodo.post("stats", **Q).status == 200, "the link to return")
    assert counts(client) == [1499, 0, 1, 0]
    client.call("done", receipts=[held["receipt"], finished[0]["receipt"]])
    rest = client.call("pull", **Q, max=10_000)
    assert payloads(rest) == order[501:]
    assert rest["jobs"][0]["fence"] > held["fence"]


def test_jobs_changed_while_a_stored_queue_drains_are_served_as_changed(pair):
    heron, _ = pair
    jobs = ({"op": "enqueue", **Q, "data": str(n), "priority": n % 7} for n in range(600))
    ids = [reply["job"] for reply in heron.client().call_all(jobs)]
    order = sorted(range(600), key=lambda n: -(n % 7))
    heron.restart()
    client = heron.client()
    for at in range(0, 600, 20):
        first, modified, cancelled, *rest = order[at : at + 20]
        client.call("modify", **Q, job=ids[modified], data="changed")
        client.call("cancel", **Q, job=ids[cancelled])
        assert payloads(client.call("pull", **Q, max=19)) == [
            str(first),
            "changed",
            *map(str, rest),
        ]


def test_a_job_queued_while_its_master_is_down_keeps_its_id(pair):
    heron, frodo = pair
    heron.kill()
    frodo.wait_for_link(heron, "down")
    reply = frodo.client().call("enqueue", **Q, data="film")
    assert reply["state"] == "queued"
    frodo.restart()
    client = heron.start().client()
    wait_until(lambda: counts(client)[0] == 1, "the job to arrive")
    client.call("modify", **Q, job=reply["job"], priority=3)
    (job,) = client.call("pull", **Q)["jobs"]
    assert (job["job"], job["priority"]) == (reply["job"], 3)


def test_a_dead_workers_job_goes_to_an_idle_one(pair):
    heron, frodo = pair
    ann, joe = frodo.client(), heron.client()
    ann.call("worker", **Q, name="ann")
    joe.call("enqueue", **Q, data="film")
    assert ann.event() == {"op": "ready", **Q}
    ann.call("pull", **Q, lease=600_000)
    joe.call("worker", **Q, name="joe")
    assert joe.call("stats", **Q)["workers"] == 2

    ann.abort()
    joe.event("ready")
    assert joe.call("pull", **Q)["jobs"][0]["attempt"] == 2


def test_a_message_waits_for_an_offline_user_and_comes_until_done(pair):
    heron, frodo = pair
    ann = heron.client("ann")
    for data, priority in ("later", 1), ("first", 9):
        ann.call("send", to="/node/frodo/client/joe", topic="hi", data=data, priority=priority)
    frodo.restart()

    joe = frodo.client("joe")
    joe.call("inbox")
    first, later = joe.take(2, "message")
    assert (first["data"], first["sender"], first["topic"]) == ("first", "ann", "hi")
    joe.call("done", receipt=first["receipt"])
    joe.close()
    joe = frodo.client("joe")
    joe.call("inbox")
    assert joe.event("message")["data"] == later["data"] == "later"
