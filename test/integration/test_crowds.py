"""Many clients that connect at once, or that do not read."""

import random
import resource
from contextlib import ExitStack

import pytest

from raw import PONG, Raw, request, upgrade
from socket_client import Plain, SocketClient, ZlibBlocks, ZlibStream, login
from support import Client
from users import write_users

MIB = 1 << 20


@pytest.fixture
def stack():
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with ExitStack() as stack:
        yield stack


def noise(size, seed=0):
    return random.Random(seed).randbytes(size // 2).hex()


def assert_peak_below(node, size):
    assert node.sanitized or node.peak_rss() < size


def subscriber(stack, node, topic="t"):
    raw = stack.enter_context(Raw(node.port, tls=node.tls)).send(upgrade())
    assert raw.response()[0] == 101
    assert raw.send(request("subscribe", id=1, sub="s", topic=topic)).json()["op"] == "ok"
    return raw


def next_data(raw):
    while (event := raw.json())["op"] != "message":
        pass
    return event["data"]


@pytest.mark.parametrize("secure", [False, True])
def test_subscribers_that_do_not_read_share_a_large_message(cluster, certificates, stack, secure):
    node = cluster.start(tls=certificates if secure else None)
    idle = [subscriber(stack, node) for _ in range(200)]
    contents = ["before", noise(8 * MIB), "between", noise(MIB), "after"]
    writer = node.client()
    for data in contents:
        writer.call("publish", topic="t", data=data)
    for raw in idle[0], idle[-1]:
        assert [next_data(raw) for _ in contents] == contents
    assert_peak_below(node, 250 * MIB)


@pytest.mark.parametrize("codec", [Plain, ZlibStream, ZlibBlocks])
def test_socket_clients_that_do_not_read_share_a_large_message(node, stack, codec):
    idle = [SocketClient(node, codec).connect(f"user{n}") for n in range(60)]
    for client in idle:
        stack.callback(client.drop)
        client.subscribe("t", "<updateOneway/>")
    contents = ["before", noise(8 * MIB), "after"]
    writer = login(node)
    for data in contents:
        writer.publish("t", data)
    assert [update.content.decode() for update in idle[-1].take(3)] == contents
    assert_peak_below(node, 250 * MIB)


def test_unread_replies_share_a_large_value(node, stack):
    data = noise(8 * MIB)
    node.client().call("publish", topic="t", data=data)
    idle = [stack.enter_context(Raw.websocket(node.port)) for _ in range(60)]
    for n, raw in enumerate(idle):
        raw.send(request("get", id=7**n % 10**12, topic="t"))
    for raw in idle:
        raw.input.peek(1)
    assert idle[0].json()["messages"][0]["data"] == data
    assert_peak_below(node, 250 * MIB)


def test_past_the_limit_on_output_those_who_stalled_first_are_dropped(cluster, stack):
    node = cluster.start(settings={"limits/outputBytes": 20 * MIB})
    idle = [subscriber(stack, node, f"t{n}") for n in range(12)]
    with Client(node.url + "/ws") as reader:
        reader.call("subscribe", sub="s")
        for n in range(12):
            data = noise(4 * MIB, n)
            reader.call("publish", topic=f"t{n}", data=data, retain=False)
            assert reader.event("message")["data"] == data
    node.wait_for_log("limits/outputBytes")
    assert len(idle[0].input.read()) < 4 * MIB
    assert next_data(idle[-1]) == data


def test_a_closing_connection_sends_all_of_a_large_reply(cluster, certificates):
    node = cluster.start(tls=certificates)
    data = noise(8 * MIB)
    node.post("publish", topic="t", data=data)
    reply = node.http("/v1/get", {"topic": "t"}, headers={"Connection": "close"})
    assert reply.json["messages"][0]["data"] == data


def test_thousands_may_connect_before_any_of_them_speaks(node, stack):
    count = min(3000, resource.getrlimit(resource.RLIMIT_NOFILE)[0] - 200)
    crowd = [stack.enter_context(Raw(node.port)) for _ in range(count)]
    for raw in crowd:
        raw.send(upgrade())
    assert {raw.response()[0] for raw in crowd} == {101}


def test_waiting_for_the_nodes_hashes_is_no_dawdling(cluster, stack, tmp_path):
    users = write_users(tmp_path / "users", cost=10, u="secret")
    users.write_text("".join(users.read_text().replace("u", f"u{n}", 1) for n in range(60)))
    node = cluster.start(settings={"security/htpasswd": users, "limits/handshakeMillis": 1000})

    def greeting(user, password):
        hello = request("hello", id=1, user=user, password=password)
        return stack.enter_context(Raw.websocket(node.port)).send(hello)

    crowd = [greeting(f"u{n}", "secret") for n in range(60)]
    guesser = greeting("u0", "guess").send(request("hello", user="u0", password="guess") * 100)
    assert {raw.json()["op"] for raw in crowd} == {"ok"}
    assert guesser.close_status() == 1008


def test_a_client_whose_login_waits_is_shown_that_the_node_is_alive(cluster, stack, tmp_path):
    node = cluster.start(settings={"security/htpasswd": write_users(tmp_path / "u", u="secret")})
    *guessers, owner = (stack.enter_context(Raw.websocket(node.port)) for _ in range(9))
    for raw in guessers:  # Each holds up the next by half a second.
        raw.send(request("hello", id=1, user="u", password="guess"))
    node.wait_for_log("failed login")
    owner.send(request("hello", id=1, user="u", password="secret"))
    assert owner.frame() == (PONG, b"")
    assert owner.json()["op"] == "ok"


def test_strangers_who_use_up_the_descriptors_keep_nobody_out(cluster, stack):
    node = cluster.start(rlimits={resource.RLIMIT_NOFILE: 300})
    for _ in range(600):
        stack.enter_context(Raw(node.port))
    assert node.http("/v1/ping", {}, timeout=5).status == 200
