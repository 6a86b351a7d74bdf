"""What an operator sees of a node's clients, and /readyz."""

import pytest

from mqtt_client import DISCONNECT, Mqtt
from socket_client import login
from support import BlasterError, wait_until
from tokens import SECRET, logged_in, token
from users import write_users

ROOT = ("root", "secret")


@pytest.fixture
def node(cluster, tmp_path):
    settings = {
        "security/htpasswd": write_users(tmp_path / "users", root="secret", joe="secret"),
        "security/jwt/secret": SECRET,
        "security/admins": "root",
        "security/read[*]": "*",
        "security/write[*]": "*",
    }
    return cluster.start(settings=settings)


def listed(admin, kind):
    return [item for page in admin.pages("list", kind=kind, limit=1) for item in page["items"]]


def test_an_admin_sees_each_connection_with_its_backlog_and_can_end_it(node):
    admin, stuck, legacy = node.client(*ROOT), logged_in(node, token()), login(node, "joe")
    stuck.call("subscribe", sub="s", topic="t")
    stuck.stall()
    admin.call_all([{"op": "publish", "topic": "t", "data": "x" * 400_000}] * 40)

    root, ann, joe = listed(admin, "connections")
    assert [(it["user"], it["protocol"], it["address"]) for it in (root, ann, joe)] == [
        ("root", "websocket", "127.0.0.1"),
        ("ann", "websocket", "127.0.0.1"),
        ("joe", "socket", "127.0.0.1"),
    ]
    assert ann["bytes"] > 0 and ann["expiresIn"] > 0 and joe["bytes"] == 0

    for item in (ann, joe):
        admin.call("disconnect", connection=item["name"])
    legacy.wait_closed()
    stuck.resume()
    assert stuck.wait_closed() == 1008 and "admin" in stuck.events[-1]["message"]
    assert [item["user"] for item in listed(admin, "connections")] == ["root"]
    with pytest.raises(BlasterError, match="^not_found"):
        admin.call("disconnect", connection=ann["name"])


def test_an_admin_sees_each_session_and_can_end_it(node):
    admin, clients = node.client(*ROOT), [Mqtt(node.port) for _ in "ab"]
    for name, client in zip("ab", clients):
        client.connect(name, login=("joe", "secret"), session_expiry=60).subscribe("t")
    clients[1].disconnect()
    admin.call("publish", topic="t", data="")
    first, second = listed(admin, "sessions")
    assert (first["name"], first["user"], first["connected"]) == ("a", "joe", True)
    assert (second["protocol"], second["connected"], second["backlog"]) == ("mqtt", False, 1)
    admin.call("disconnect", session="a")
    clients[0].expect(DISCONNECT)
    assert listed(admin, "sessions") == [second]


def test_ending_a_session_spares_another_users_of_the_same_name(node):
    admin = node.client(*ROOT)
    for account in (ROOT, ("joe", "secret")):
        client = node.client(*account)
        client.call("hello", session="s")
        client.call("worker", queue="q")
    assert admin.ask("disconnect", session="s")["code"] == "conflict"
    admin.call("disconnect", session="s", user="joe")
    assert [item["user"] for item in listed(admin, "sessions")] == [ROOT[0]]


def test_only_an_admin_lists_or_ends_clients(node):
    joe = node.client("joe", "secret")
    for op, fields in [
        ("list", {"kind": "connections"}),
        ("list", {"kind": "sessions"}),
        ("disconnect", {"connection": "1"}),
        ("disconnect", {"session": "s"}),
    ]:
        assert joe.ask(op, **fields)["code"] == "forbidden"


def test_a_node_is_not_ready_while_it_takes_no_more_clients(cluster):
    node = cluster.start(settings={"limits/connections": 1})
    assert node.http("/readyz").status == 200
    with node.client():
        response = node.http("/readyz")
        assert response.status == 503 and "limits/connections" in response.text
        assert node.http("/healthz").status == 200
    wait_until(lambda: node.http("/readyz").status == 200, "the node to be ready again")
