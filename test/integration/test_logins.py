"""Logins from a users' file, over WebSocket, HTTP and links."""

import time

import pytest

from raw import TEXT, Raw, frame, head, request, upgrade
from support import BlasterError, basic, blasterd, clusternode, master
from users import write_users

JOE, ANN = ("joe", "joe's secret"), ("ann", "ann:sécret")
RIGHTS = "security/read[*]=*\nsecurity/write[*]=*\nsecurity/admins=ann\n"


@pytest.fixture
def users(tmp_path):
    return write_users(tmp_path / "users", **dict([JOE, ANN]), frodo="ring", heron="fish")


@pytest.fixture
def node(cluster, users):
    return cluster.start("heron", RIGHTS, {"security/htpasswd": users, "logging/level": "debug"})


def test_nothing_is_served_before_a_login_and_everything_pipelined_behind_it(node):
    client = node.client()
    for op in ("ping", "status", "hello"):
        with pytest.raises(BlasterError, match="^unauthenticated"):
            client.call(op)
    hello = {"op": "hello", "user": ANN[0], "password": ANN[1]}
    publish = {"op": "publish", "topic": "t", "data": "x" * 200_000}
    *_, got = client.call_all([hello, publish, {"op": "get", "topic": "t"}])
    assert got["messages"][0]["sender"] == "ann"


@pytest.mark.parametrize("password", ["", JOE[1]])
def test_an_empty_name_is_no_login(node, password):
    with pytest.raises(BlasterError, match="^unauthenticated"):
        node.client().call("hello", user="", password=password)
    assert node.post("ping", login=("", password)).status == 401
    with Raw(node.port).send(upgrade(headers=basic("", password))) as raw:
        assert raw.response()[0] == 401


def test_requests_in_the_same_message_as_a_failed_login_are_refused(node):
    both = b'{"op":"hello","user":"joe","password":"no"} {"op":"publish","topic":"t","data":""}'
    with Raw.websocket(node.port).send(frame(TEXT, both)) as raw:
        assert [raw.json()["code"] for _ in range(2)] == ["unauthenticated"] * 2
    assert node.post("get", login=JOE, topic="t").json["messages"] == []


def test_a_wrong_password_and_an_unknown_user_get_the_same_answer_and_no_secret_is_logged(node):
    assert node.post("ping", login=JOE).status == 200
    wrong = node.post("ping", login=("joe", "guessed-word"))
    unknown = node.post("ping", login=("mistyped-secret", JOE[1]))
    assert (wrong.status, wrong.body) == (401, unknown.body)
    assert wrong.headers["WWW-Authenticate"].startswith("Basic")
    node.wait_for_log("failed login from 127.0.0.1 as joe")
    assert not any(secret in node.log() for secret in (JOE[1], "guessed-word", "mistyped-secret"))


def test_only_health_and_the_console_need_no_login_and_only_admins_take_backups(node):
    assert [node.http(path).status for path in ("/healthz", "/")] == [200, 200]
    assert [node.http(path).status for path in ("/metrics", "/backup")] == [401, 401]
    assert node.http("/v1/ping", {}, headers={"Authorization": "Bearer x"}).status == 401
    assert [node.http(path, login=JOE).status for path in ("/metrics", "/backup")] == [200, 403]
    assert node.http("/backup", login=ANN).status == 200


def test_a_login_holds_for_one_http_request_or_one_upgrade(node):
    with Raw(node.port) as raw:
        assert raw.send(head("POST", "/v1/ping", basic(*JOE))).response()[0] == 200
        assert raw.send(head("POST", "/v1/ping")).response()[0] == 401
        assert raw.send(upgrade()).response()[0] == 101
        assert raw.send(request("ping", id=1)).json()["code"] == "unauthenticated"
    with Raw.websocket(node.port, basic(*JOE)) as raw:
        assert raw.send(request("ping", id=1)).json()["op"] == "ok"


def test_guesses_are_slow_on_any_number_of_connections(node):
    guessers = [node.client() for _ in range(4)]
    start = time.monotonic()
    guesses = [guesser.request("hello", user="joe", password="guess") for guesser in guessers]
    for guesser, guess in zip(guessers, guesses):
        assert guesser.reply(guess)["code"] == "unauthenticated"
    assert time.monotonic() - start >= 4 * 0.5
    node.client(*JOE).call("ping")


def test_guesses_at_one_name_delay_no_other_user_at_that_address(node):
    for _ in range(200):  # 100 s of waiting.
        node.client().request("hello", user="joe", password="guess")
    node.wait_for_log("failed login")
    assert node.client(*ANN).call("ping")["op"] == "ok"


def test_a_hash_is_paid_once_and_off_the_event_loop(cluster, tmp_path):
    users = write_users(tmp_path / "slow", cost=13, joe=JOE[1])
    node = cluster.start("heron", RIGHTS, {"security/htpasswd": users})

    def cost(requests):
        """Processor time of the whole process, and of its main thread."""
        before = node.cpu_ticks(), node.cpu_ticks(main_thread=True)
        assert all(node.post("ping", login=JOE).status == 200 for _ in range(requests))
        return node.cpu_ticks() - before[0], node.cpu_ticks(main_thread=True) - before[1]

    first, on_the_loop = cost(1)
    assert on_the_loop < first / 2
    assert cost(10)[0] < first


def test_a_changed_or_removed_password_ends_that_users_connections_alone(node, users):
    joe, ann, frodo = node.client(*JOE), node.client(*ANN), node.client("frodo", "ring")
    write_users(users, joe="a new secret", ann=ANN[1])
    node.reload()
    for client in (joe, frodo):
        assert client.wait_closed() == 1008
        assert client.event("error")["code"] == "unauthenticated"
    ann.call("ping")
    assert node.post("ping", login=JOE).status == 401
    assert node.post("ping", login=("joe", "a new secret")).status == 200


def test_a_users_file_that_arrives_by_reload_ends_trusted_connections(cluster, users):
    node = cluster.start()
    trusted = node.client("joe")
    node.reload(f"{RIGHTS}security/htpasswd={users}\n")
    assert trusted.wait_closed() == 1008


def test_a_node_links_only_with_its_password_and_the_right_to_be_a_node(cluster, users):
    rules = cluster.clusternode("heron", master("NEWS"))
    heron = cluster.start("heron", RIGHTS + rules, {"security/htpasswd": users})
    frodo = cluster.start("frodo", rules + "passwd[frodo]=wrong\n")
    frodo.wait_for_log("wrong user or password")
    frodo.reload(rules + "passwd[frodo]=ring\n")
    frodo.wait_for_log("security/nodes")

    heron.reload(RIGHTS + rules + "security/nodes=frodo\n")
    frodo.wait_for_link(heron)
    assert frodo.client().call("publish", domain="NEWS", topic="t", data="")["state"] == "committed"
    heron.reload(RIGHTS + rules + "security/nodes=heron\n")
    frodo.wait_for_link(heron, "down")


def test_a_node_sends_no_password_in_the_clear_to_an_address_off_loopback(cluster, users):
    # 0.0.0.0 is not a loopback address, but calls to it stay on this machine.
    proxy = cluster.proxy("heron")
    rules = clusternode("heron", proxy.url.replace("127.0.0.1", "0.0.0.0"), master("NEWS"))
    own_rules = cluster.clusternode("heron", master("NEWS")) + "security/nodes=frodo\n"
    heron = cluster.start("heron", RIGHTS + own_rules, {"security/htpasswd": users})
    frodo = cluster.add("frodo", rules + "passwd[frodo]=ring\n").start(wait=False)
    frodo.wait_for_log("tls/required=false")
    assert proxy.bytes_up == 0

    frodo.properties.write_text(rules + "passwd[frodo]=ring\ntls/required=false\n")
    frodo.restart()
    frodo.wait_for_link(heron)


def test_check_names_the_users_in_rights_who_are_not_in_the_file(users):
    flags = ["-security/htpasswd", users, "-security/read[a*]", "*", "-security/read[joe]", "*"]
    said = blasterd("-check", *flags, "-security/admins", "anne").stdout
    assert "'anne' is not in" in said and "a*" not in said and "joe" not in said
