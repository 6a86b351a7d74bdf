"""Each limit, just under and far over, in bounded memory, while another client is served."""

import json
import resource
import socket
from contextlib import ExitStack

import pytest

from raw import PING, TEXT, Raw, frame, head, request, upgrade
from support import BlasterError, wait_until
from users import write_users

KIB, MIB = 1024, 1024 * 1024
MEMORY_CAP = 150 * MIB


@pytest.fixture
def start(cluster):
    """Starts a node with `limits/*` settings, and afterwards checks its memory and a bystander."""
    started = []

    def start(settings=None, login=(), **limits):
        named = {f"limits/{name}": value for name, value in limits.items()}
        node = cluster.start(settings=named | (settings or {}))
        node.bystander = node.client(*login)
        node.bystander.call("ping")
        started.append(node)
        return node

    yield start
    for node in started:
        node.bystander.call("ping")
        assert node.sanitized or node.peak_rss() < MEMORY_CAP


def wait_for_rest(node):
    """A thread that spins never goes to sleep of its own accord."""
    before = node.kernel_figure("voluntary_ctxt_switches")

    def has_slept():
        node.bystander.call("ping")
        return node.kernel_figure("voluntary_ctxt_switches") >= before + 20

    wait_until(has_slept, "the node to rest between requests")


def nested(depth):
    where = "a"
    for _ in range(depth):
        where = {"not": where}
    return where


def publish(**fields):
    return {"op": "publish", "topic": "t", "data": ""} | fields


# A request that is just under the limit, and one far over.
SIZES = {
    "payload": lambda over: publish(data="\0" * (3 * MIB if over else 100_000)),
    "name": lambda over: publish(topic="t" * (100_000 if over else KIB)),
    "meta": lambda over: publish(meta="<m>" + "x" * ((900 if over else 64) * KIB - 7) + "</m>"),
    "headers": lambda over: publish(headers={"h": "x" * ((900 if over else 63) * KIB)}),
    "xml nesting": lambda over: publish(
        meta="<a>" * (n := 5000 if over else 30) + "</a>" * n,
    ),
    "query nesting": lambda over: {
        "op": "query",
        "registry": "r",
        "where": nested(500 if over else 29),
    },
    "xpath": lambda over: {
        "op": "get",
        "xpath": f"//key[@oid='{'x' * (90_000 if over else 4000)}']",
    },
    "list": lambda over: {
        "op": "register",
        "registry": "r",
        "set": "s",
        "ids": [str(n) for n in range(100_000 if over else 10_000)],
    },
}


def test_a_request_past_a_size_limit_is_refused_and_the_connection_survives(start):
    client = start(messageBytes=100_000).client()
    client.call("register", registry="r", set="a", ids=["x"])
    for name, make in SIZES.items():
        over, under = map(client.reply, client.request_all([make(True), make(False)]))
        assert over.get("code") in ("too_large", "bad_request"), name
        assert under["op"] == "ok", (name, under)


# By limit: the nth request of a kind that the limit counts.
COUNTS = {
    "domains": lambda n: publish(domain=f"d{n}"),
    "topics": lambda n: publish(topic=f"t{n}"),
    "subscriptions": lambda n: {"op": "subscribe", "sub": f"s{n}", "domain": "", "topic": "t"},
    "connectionSubscriptions": lambda n: {"op": "subscribe", "sub": f"s{n}", "topic": "t"},
    "xpathSubscriptions": lambda n: {"op": "subscribe", "sub": f"s{n}", "xpath": f"//a{n}"},
    "durables": lambda n: {"op": "subscribe", "sub": f"s{n}", "domain": "", "durable": f"d{n}"},
    "queues": lambda n: {"op": "enqueue", "queue": f"q{n}", "data": ""},
    "jobs": lambda n: {"op": "enqueue", "queue": "q", "data": ""},
    "registryIds": lambda n: {"op": "register", "registry": "r", "set": "s", "ids": [str(n)]},
    "valueBytes": lambda n: publish(topic=f"t{n}", data="x" * 100_000),
}


@pytest.mark.parametrize("limit", COUNTS)
def test_a_count_stops_at_its_limit_which_the_refusal_names(start, limit):
    client = start(**{limit: 1_050_000 if limit == "valueBytes" else 10}).client()
    replies = [client.reply(*client.request_all([COUNTS[limit](n)])) for n in range(100)]
    # The default domain may count as one.
    assert [reply["op"] for reply in replies[:9]] == ["ok"] * 9
    for reply in replies[10:]:
        assert f"limits/{limit}" in reply.get("message", ""), reply


def test_pulls_past_their_limit_are_refused_while_the_others_wait_on(start):
    node = start(waitingPulls=10)
    client = node.client()
    pulls = client.request_all([{"op": "pull", "queue": "q", "wait": 60_000}] * 100)
    assert all("limits/waitingPulls" in client.reply(id)["message"] for id in pulls[10:])
    node.bystander.call_all([{"op": "enqueue", "queue": "q", "data": ""}] * 10)
    assert all(client.result(id)["jobs"] for id in pulls[:10])


def test_a_huge_message_is_refused_by_id_before_it_has_arrived(start):
    node = start(messageBytes=1000)
    size = 300 * MIB
    opening = b'{"op":"publish","id":7,"topic":"t","data":"'
    with Raw.websocket(node.port) as raw:
        raw.send(b"\x81\xff" + (len(opening) + size).to_bytes(8, "big") + bytes(4) + opening)
        refusal = raw.json()
        assert (refusal["id"], refusal["code"]) == (7, "too_large")
        for _ in range(size // MIB):
            raw.send(bytes(MIB))
        assert raw.send(request("ping", id=8)).json() == {"op": "ok", "id": 8}


def test_a_huge_binary_frame_is_refused_by_id_too(start):
    node = start(messageBytes=1000)
    # A publish with the id 7, whose payload of 32 MiB is announced and never sent.
    opening = b"\x01\x8a\x80\x80\x10" + b"\x02\x05\x05\x017\x0b\x80\x80\x80\x10"
    with Raw.websocket(node.port, {"Sec-WebSocket-Protocol": "blaster.bin"}) as raw:
        raw.send(b"\x82\xff" + (len(opening) + 32 * MIB).to_bytes(8, "big") + bytes(4) + opening)
        _, reply = raw.frame()
        assert b"\x03\x017" in reply[:6] and b"limits/messageBytes" in reply


def test_endless_fragments_are_refused(start):
    with Raw.websocket(start(messageBytes=1000).port) as raw:
        raw.send(frame(TEXT, b"{", final=False) + frame(0, b" " * MIB, final=False) * 20 + frame(0))
        assert raw.json()["code"] == "too_large"
        assert raw.send(request("ping", id=1)).json()["op"] == "ok"


def test_http_heads_and_bodies_have_limits(start):
    node = start(messageBytes=1000)
    assert node.http("/healthz", headers={"X": "x" * 31 * KIB}).status == 200
    assert node.http("/healthz", headers={"X": "x" * 900 * KIB}).status == 431
    assert node.post("publish", topic="t", data="x" * 1000).status == 200
    assert node.post("publish", topic="t", data="x" * 1001).status == 413
    assert node.post("publish", topic="t", data="x" * 20 * MIB).status == 413
    with Raw(node.port).send(head("POST", "/v1/publish", {"Content-Length": 2**50})) as raw:
        assert raw.response()[0] == 413
    with Raw(node.port).send(head("POST", "/v1/ping", {"Transfer-Encoding": "chunked"})) as raw:
        assert raw.send(b"100000\r\n%s\r\n" % (b" " * MIB) * 20).response()[0] == 413


def test_unfinished_messages_share_one_budget(start):
    node = start(inputBytes=5 * MIB, messageBytes=4 * MIB)
    large = {"topic": "t", "data": "x" * 3 * MIB}
    with Raw.websocket(node.port) as hoarder:
        hoarder.send(frame(TEXT, b" " * 4 * MIB, final=False) + frame(PING)).frame()
        with pytest.raises(BlasterError, match="^unavailable.*limits/inputBytes"):
            node.bystander.call("publish", **large)
        assert node.post("publish", **large).status == 503
        node.bystander.call("publish", topic="t", data="small")
    wait_until(lambda: node.post("publish", **large).status == 200, "the budget to be given back")


def test_a_client_that_never_reads_is_no_longer_read_and_loses_nothing(start):
    node = start()
    node.bystander.call("publish", topic="t", data="x" * MIB)
    count = 300
    with Raw.websocket(node.port) as raw:
        raw.send(b"".join(request("get", id=id, domain="", topic="t") for id in range(count)))
        for _ in range(2 * count):
            node.bystander.call("ping")
        assert sorted(json.loads(raw.frame()[1])["id"] for _ in range(count)) == list(range(count))


def test_connections_past_the_limit_are_told_so_until_one_leaves(start):
    node = start(connections=5)
    clients = [node.client() for _ in range(4)]
    for _ in range(50):
        with Raw(node.port).send(upgrade()) as raw:
            status, _, body = raw.response()
            assert status == 503 and b"limits/connections" in body
    assert node.http("/healthz").status == 200
    clients[0].close()
    wait_until(lambda: node.post("ping").status == 200, "room for a client")


def test_a_crowd_that_never_logs_in_does_not_keep_a_user_out(start, tmp_path):
    users = write_users(tmp_path / "users", joe="secret")
    node = start({"security/htpasswd": users}, ("joe", "secret"), pendingLogins=5)
    with ExitStack() as stack:
        crowd = [stack.enter_context(Raw.websocket(node.port)) for _ in range(100)]
        assert all("limits/pendingLogins" in raw.json()["message"] for raw in crowd[:95])
        for raw in crowd[95:]:
            assert raw.send(request("ping", id="x" * MIB)).json()["code"] == "unauthenticated"
        node.client("joe", "secret").call("ping")


def test_a_handshake_or_login_that_dawdles_is_ended(start, tmp_path):
    users = write_users(tmp_path / "users", joe="secret")
    node = start({"security/htpasswd": users}, ("joe", "secret"), handshakeMillis=1500)
    with Raw(node.port) as mute, Raw(node.socket_port) as other_port, Raw(node.port) as slow:
        slow.send(upgrade()[:-2])
        with Raw.websocket(node.port) as nameless:
            assert nameless.close_status() == 1008
        assert slow.response()[0] == 408
        assert slow.ended() and mute.ended() and other_port.ended()


@pytest.mark.parametrize("leaving", ["stays", "half_closes", "resets"])
def test_a_client_whose_requests_are_not_read_does_not_keep_the_node_awake(start, leaving):
    node = start()
    node.bystander.call("publish", topic="big", data="x" * MIB)
    with Raw.websocket(node.port) as raw:
        gets = request("get", id=1, topic="big") * 100
        assert raw.send(gets).input.peek(1)
        raw.send(gets)
        if leaving == "half_closes":
            raw.socket.shutdown(socket.SHUT_WR)
        elif leaving == "resets":
            raw.close()
        wait_for_rest(node)


def test_requests_that_arrive_together_are_each_answered_on_their_own_connection(start):
    node = start()
    with ExitStack() as stack:
        crowd = [stack.enter_context(Raw.websocket(node.port)) for _ in range(300)]
        payloads = [f"{n:<{30_000 if n % 50 == 0 else n}}" for n in range(len(crowd))]
        node.pause()
        for n, (raw, data) in enumerate(zip(crowd, payloads, strict=True)):
            raw.send(
                request("publish", topic=str(n), data=data) + request("get", topic=str(n), id=1)
            )
        node.resume()
        assert [raw.json()["messages"][0]["data"] for raw in crowd] == payloads


def test_running_out_of_descriptors_neither_spins_nor_stops_the_node(start):
    node = start()
    node.set_rlimit(resource.RLIMIT_NOFILE, 40)

    with ExitStack() as stack:
        for _ in range(80):
            stack.enter_context(socket.create_connection(("127.0.0.1", node.port)))
        node.wait_for_log("cannot accept connections")
        wait_for_rest(node)
        node.bystander.call("publish", topic="t", data="")
        assert node.log().count("cannot accept connections") == 1
    wait_until(lambda: node.post("ping").status == 200, "the node to accept again")
