"""A user with a quota cannot fill what all users share, at the master or through a slave."""

import pytest

from support import BlasterError, master, wait_until
from tokens import SECRET, logged_in, token
from users import write_users

ROOT = ("root", "secret")
KILOBYTE = "x" * 1000


@pytest.fixture
def start(cluster, tmp_path):
    """Starts a master with these settings. Returns it, and the node that users come in by."""

    def start(through_slave, limits):
        users = write_users(tmp_path / "users", root="secret", heron="secret", frodo="secret")
        settings = {
            "security/htpasswd": users,
            "security/jwt/secret": SECRET,
            "security/nodes": "heron,frodo",
            "security/admins": "root",
            "security/read[*]": "*",
            "passwd": "secret",
            **{f"security/write[{user}]": "*" for user in ("root", "frodo", "ann", "joe")},
        }
        topology = cluster.clusternode("heron", master("*"))
        heron = cluster.start("heron", topology, settings | limits)
        if not through_slave:
            return heron, heron
        frodo = cluster.start("frodo", topology, settings)
        frodo.wait_for_link(heron, login=ROOT)
        return heron, frodo

    return start


WRITES = {
    "limits/valueBytes": (400_000, lambda n: ("publish", {"topic": n, "data": KILOBYTE})),
    "limits/topics": (256, lambda n: ("publish", {"topic": n, "data": ""})),
    "limits/queues": (256, lambda n: ("enqueue", {"queue": n, "data": ""})),
    "limits/jobs": (256, lambda n: ("enqueue", {"queue": "q", "data": ""})),
    "limits/registryIds": (256, lambda n: ("register", {"registry": "r", "set": "s", "ids": [n]})),
    "store/maxBytes": (4_000_000, lambda n: ("enqueue", {"queue": "q", "data": KILOBYTE * 20})),
}


@pytest.mark.parametrize("through_slave", [False, True])
@pytest.mark.parametrize("setting", WRITES)
def test_one_user_cannot_get_the_writes_of_others_refused(start, setting, through_slave):
    limit, request = WRITES[setting]
    _, entry = start(through_slave, {setting: limit})

    def write(client, name):
        op, fields = request(name)
        client.call(op, domain="D", **fields)

    greedy = logged_in(entry, token("ann"))
    with pytest.raises(BlasterError, match=f"^full.*{setting} is three quarters used.*'ann'"):
        for number in range(1000):
            write(greedy, f"ann{number}")
    write(logged_in(entry, token("joe")), "joe")
    service = entry.client(*ROOT)
    for number in range(10):
        write(service, f"root{number}")


@pytest.mark.parametrize(
    "setting, op, name, fields",
    [
        ("limits/queues", "elect", "name", {"candidate": "c", "lease": 60_000}),
        ("limits/queues", "buckets", "queue", {"count": 1}),
        ("limits/jobs", "buckets", "queue", {"count": 10}),
    ],
)
def test_elections_and_buckets_are_rationed_only_when_new(start, setting, op, name, fields):
    node, _ = start(False, {setting: 256})
    greedy = logged_in(node, token("ann"))
    with pytest.raises(BlasterError, match=f"^full.*{setting} is three quarters used.*'ann'"):
        for number in range(1000):
            greedy.call(op, **{name: f"ann{number}"}, **fields)
    greedy.call(op, **{name: "ann0"}, **fields)
    node.client(*ROOT).call("enqueue", queue="other", data="")


def test_a_schedule_stops_at_the_ration_of_whoever_declared_it(start):
    node, _ = start(False, {"limits/jobs": 256})
    logged_in(node, token("ann")).call("schedule", name="s", queue="q", every=1, data="")
    node.wait_for_log("makes no job for now: limits/jobs is three quarters used")
    node.client(*ROOT).call("enqueue", queue="other", data="")


def test_schedules_are_rationed_though_they_share_a_queue(start):
    node, _ = start(False, {"limits/queues": 256})
    yearly = {"queue": "q", "cron": "@yearly", "data": ""}
    greedy = logged_in(node, token("ann"))
    with pytest.raises(BlasterError, match="^full.*limits/queues is three quarters used"):
        for number in range(1000):
            greedy.call("schedule", name=f"ann{number}", **yearly)
    node.client(*ROOT).call("schedule", name="root", **yearly)


@pytest.mark.parametrize("op", ["done", "modify"])
def test_results_and_new_payloads_are_rationed(start, op):
    node, _ = start(False, {"store/maxBytes": 4_000_000})
    greedy = logged_in(node, token("ann"))
    with pytest.raises(BlasterError, match="^full.*store/maxBytes is three quarters used"):
        for _ in range(1000):
            which = {"queue": "q", "job": greedy.call("enqueue", queue="q", data="")["job"]}
            if op == "done":
                which = {"receipt": greedy.call("pull", queue="q")["jobs"][0]["receipt"]}
            greedy.call(op, data=KILOBYTE * 20, **which)
    node.client(*ROOT).call("enqueue", queue="other", data=KILOBYTE * 20)


def test_a_value_that_replaces_another_takes_no_ration(start):
    node, _ = start(False, {"limits/valueBytes": 400_000, "queue/history/maxEntries": 1})
    node.client(*ROOT).call("publish", topic="large", data=KILOBYTE * 320)
    client = logged_in(node, token("ann"))
    for _ in range(20):
        client.call("publish", topic="own", data=KILOBYTE)


@pytest.mark.parametrize("kind", [{}, {"durable": "d"}, {"group": "g"}], ids=str)
def test_readers_at_a_slave_leave_room_for_writers_to_make_domains(start, kind):
    heron, frodo = start(True, {"limits/domains": 8})
    reader = logged_in(frodo, token("reader"))
    for name in "abcdefghijkl":
        reader.ask("subscribe", sub=name, domain=name, **kind)
    heron.client(*ROOT).call("publish", domain="new", topic="t", data="")


def test_a_reader_at_a_slave_gets_a_domain_that_it_could_not_make(start):
    heron, frodo = start(True, {"limits/domains": 8})
    reader = frodo.client(*ROOT)
    for name in "abcdefghijkl":
        reader.call("subscribe", sub=name, domain=name)
    wait_until(lambda: len(heron.status(ROOT)["domains"]) >= 5, "the first domains to be made")
    heron.client(*ROOT).call("publish", domain="l", topic="t", data="late")
    assert reader.event("message")["data"] == "late"
