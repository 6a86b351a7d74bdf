"""Every op, by right and by gateway, at a master and through a slave."""

import pytest

from socket_client import Refused, key, login
from support import master
from users import write_users

USERS = {"nobody": "", "reader": "read", "writer": "write"}
QUEUE = {"queue": "q"}
REGISTRY = {"registry": "r"}

# The right that each op needs, and fields that get it as far as the check.
OPS = {
    "publish": ("write", {"topic": "t", "data": "x"}),
    "erase": ("write", {"topic": "t"}),
    "get": ("read", {"history": 2}),
    "subscribe": ("read", {"sub": "s", "durable": "d"}),
    "send": ("write", {"to": "client/root", "topic": "t", "data": "x"}),
    "request": ("write", {"topic": "unheard", "data": "x", "wait": 1}),
    "inbox": ("read", {}),
    "enqueue": ("write", QUEUE | {"data": "x"}),
    "modify": ("write", QUEUE | {"job": "1", "priority": 1}),
    "cancel": ("write", QUEUE | {"job": "1"}),
    "worker": ("write", QUEUE),
    "pull": ("write", QUEUE),
    "stats": ("read", QUEUE),
    "peek": ("read", QUEUE | {"state": "ready"}),
    "retry": ("write", QUEUE),
    "result": ("read", QUEUE | {"job": "1"}),
    "purge": ("write", QUEUE | {"state": "dead"}),
    "schedule": ("write", QUEUE | {"name": "s", "data": "x", "every": 3_600_000}),
    "unschedule": ("write", {"name": "s"}),
    "configure": ("write", QUEUE | {"aging": 0}),
    "buckets": ("write", {"queue": "b", "count": 2}),
    "elect": ("write", {"name": "e", "candidate": "c"}),
    "list": ("read", {"kind": "queues"}),
    "delete": ("write", {"queue": "gone"}),
    "register": ("write", REGISTRY | {"set": "s", "ids": ["a"]}),
    "unregister": ("write", REGISTRY | {"ids": ["a"]}),
    "query": ("read", REGISTRY | {"where": "s"}),
}
NEED_A_CONNECTION = {"subscribe", "inbox", "worker"}

SOCKET_CALLS = {
    "publish": ("write", lambda it: it.publish(key("t", domain="D"), "x")),
    "subscribe": ("read", lambda it: it.subscribe(key("t", domain="D"))),
    "get": ("read", lambda it: it.get(key("t", domain="D"))),
    "erase": ("write", lambda it: it.erase(key("t", domain="D"))),
}


@pytest.fixture(scope="module")
def nodes(module_cluster):
    cluster = module_cluster
    users = write_users(
        cluster.folder / "users", **dict.fromkeys([*USERS, "root", "frodo"], "secret")
    )
    text = cluster.clusternode("heron", master("D")) + cluster.clusternode("frodo")
    text += f"security/htpasswd={users}\npasswd[frodo]=secret\npasswd[heron]=secret\n"
    for right in ("read", "write"):
        text += f"security/{right}[root]=*\nsecurity/{right}[frodo]=D\n"
        text += f"security/{right}[nobody]=ELSEWHERE\n"
    text += "security/read[reader]=D\nsecurity/write[writer]=D\n"
    heron, frodo = cluster.start("heron", text), cluster.start("frodo", text)
    frodo.wait_for_link(heron, login=("root", "secret"))
    return {"master": heron, "slave": frodo}


def refusals(table, user):
    return {op for op, (right, _) in table.items() if right != USERS[user]}


@pytest.mark.parametrize("user", USERS)
@pytest.mark.parametrize("where", ["master", "slave"])
class TestEachOpNeedsItsRight:
    def test_over_websocket(self, nodes, where, user):
        with nodes[where].client(user, "secret") as client:
            replies = {op: client.ask(op, domain="D", **fields) for op, (_, fields) in OPS.items()}
        refused = {op for op, reply in replies.items() if reply.get("code") == "forbidden"}
        assert refused == refusals(OPS, user)

    def test_over_http(self, nodes, where, user):
        statuses = {
            op: nodes[where].post(op, login=(user, "secret"), domain="D", **fields).status
            for op, (_, fields) in OPS.items()
            if op not in NEED_A_CONNECTION
        }
        refused = {op for op, status in statuses.items() if status == 403}
        assert refused == refusals(OPS, user) - NEED_A_CONNECTION

    def test_over_socket(self, nodes, where, user):
        client, refused = login(nodes[where], user, password="secret"), set()
        for name, (_, call) in SOCKET_CALLS.items():
            try:
                call(client)
            except Refused as refusal:
                assert "notAuthorized" in str(refusal), name
                refused.add(name)
        assert refused == refusals(SOCKET_CALLS, user)

    @pytest.mark.parametrize("op", ["extend", "fail", "done"])
    def test_with_anothers_receipt(self, nodes, where, user, op):
        root = {"login": ("root", "secret"), "domain": "D", "queue": "leased"}
        nodes["master"].post("enqueue", data="x", **root)
        receipt = nodes["master"].post("pull", **root).json["jobs"][0]["receipt"]
        status = nodes[where].post(op, login=(user, "secret"), receipt=receipt).status
        assert status == (200 if user == "writer" else 403)
