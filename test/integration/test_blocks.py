"""Publishes that arrive in one read, and so share a block."""

import json

import pytest

from raw import BINARY, CLOSE, PING, PONG, TEXT, Raw, frame, request

PAYLOADS = ["", "plain", '{"goals": 3}\n', "grün 😀", "x" * 200, "y" * 20_000]


@pytest.fixture(scope="module")
def node(module_cluster):
    node = module_cluster.start()
    with node.client() as client:  # A domain's first messages wait for the disk.
        client.tell("publish", topic="first", data="")
        client.call("get", topic="first")
    return node


def publishes(topic, payloads):
    return b"".join(request("publish", topic=topic, data=data) for data in payloads)


@pytest.mark.parametrize("batch", [False, True])
@pytest.mark.parametrize("per_message", [1, 7, 2000])
def test_all_arrive_in_order_however_they_are_framed(node, batch, per_message):
    domain = f"framed-{batch}-{per_message}"
    sent = [(f"t/{n // 150 % 3}", PAYLOADS[n % (6 if n < 60 else 5)]) for n in range(2000)]
    texts = [
        json.dumps({"op": "publish", "domain": domain, "topic": t, "data": d}) for t, d in sent
    ]
    messages = ("\n".join(texts[n : n + per_message]) for n in range(0, 2000, per_message))
    with Raw.websocket(node.port) as fan, Raw.websocket(node.port) as publisher:
        publisher.send(request("publish", domain=domain, topic="first", data=""))
        publisher.send(request("get", id=1, domain=domain)).json()
        fan.send(request("hello", batch=batch))
        fan.send(request("subscribe", id=1, sub="s", domain=domain, topic="t/#")).json()
        publisher.send(b"".join(frame(TEXT, message.encode()) for message in messages))
        events = []
        while len(events) < len(sent):
            lines = fan.frame()[1].split(b"\n")
            assert batch or len(lines) == 1
            events += map(json.loads, lines)
    assert [(event["topic"], event["data"]) for event in events] == sent
    assert [event["seq"] for event in events] == list(range(2, 2002))


def test_binary_ones_arrive_in_order(node):
    def publish(payload):  # The op is 5, and the topic "bin".
        body = b"\x02\x05\x09\x03bin\x0b" + bytes([len(payload)]) + payload
        return bytes([1, len(body)]) + body

    sent = [b"%d" % n * (n % 3) for n in range(3000)]
    binary = {"Sec-WebSocket-Protocol": "blaster.bin"}
    with node.client() as fan, Raw.websocket(node.port, binary) as raw:
        fan.call("subscribe", sub="s", topic="bin")
        raw.send(frame(BINARY, b"".join(map(publish, sent))))
        assert [event["data"].encode() for event in fan.take(len(sent), "message")] == sent


def test_a_request_behind_them_sees_them(node):
    with Raw.websocket(node.port) as raw:
        raw.send(publishes("seen", "abcdef") + request("get", id=1, topic="seen"))
        assert [value["data"] for value in raw.json()["messages"]] == ["f"]


def test_a_refusal_comes_before_the_answer_to_a_ping_or_close_behind_it(node):
    block = publishes("good", "ab") + publishes("bad/+", "c") + publishes("good", "d")
    with Raw.websocket(node.port).send(block + frame(PING) + block + frame(CLOSE)) as raw:
        assert raw.json()["code"] == "bad_request"
        assert raw.frame()[0] == PONG
        assert raw.json()["code"] == "bad_request"
        assert raw.close_status() == 1000


@pytest.mark.parametrize(
    "name, ending",
    [
        ("cut", request("publish", topic="other", data="x")[:-3]),
        ("breach", frame(TEXT, b"{}", reserved=4)),
        ("text", frame(TEXT, b'{"op": "publish", "topic": "other", "data": "\xff"}')),
        ("binary", frame(BINARY, b"\x01\x00")),
    ],
    ids=["cut", "breach", "text", "binary"],
)
def test_they_take_effect_whatever_follows(node, name, ending):
    with node.client() as fan, Raw.websocket(node.port) as raw:
        fan.call("subscribe", sub="s", topic=name)
        raw.send(publishes(name, "abcde") + ending)
        assert [event["data"] for event in fan.take(5, "message")] == list("abcde")


def test_a_refusal_comes_before_the_close_for_a_breach_behind_it(node):
    breach = frame(TEXT, b"{}" * 20, reserved=4)
    with Raw.websocket(node.port).send(publishes("bad/+", "a") + breach) as raw:
        assert raw.json()["code"] == "bad_request"
        assert raw.close_status() == 1002


def test_a_blank_message_behind_them_is_refused(node):
    with Raw.websocket(node.port).send(publishes("good", "ab") + frame(TEXT, b" " * 20)) as raw:
        assert raw.json()["code"] == "bad_request"
