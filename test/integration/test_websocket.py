"""The WebSocket gateway: RFC 6455, and how the protocol rides on it."""

import asyncio
import base64
import json
import socket
import struct
import time

import pytest
import websockets

from raw import BINARY, CLOSE, PING, PONG, TEXT, Raw, frame, request, upgrade
from support import TIMEOUT, BlasterError, Client


@pytest.fixture(scope="module")
def node(module_cluster):
    return module_cluster.start(settings={"security/origins": "https://app.example"})


def test_both_paths_on_both_ports_speak_the_protocol(node):
    for port in (node.port, node.socket_port):
        for path in ("/", "/ws", "/ws?from=test"):
            with Client(f"ws://127.0.0.1:{port}{path}") as client:
                assert client.call("hello")["node"] == "heron"


@pytest.mark.parametrize("size", [0, 1, 125, 126, 65_535, 65_536, 3_000_001])
def test_payloads_of_every_length_class_arrive_intact(node, size):
    payload = base64.b64encode((b"\xff\x00\x80bytes" * size)[:size] + b"\xff").decode()
    with node.client() as client:
        client.call("subscribe", sub="s", topic=f"size/{size}")
        client.call("publish", topic=f"size/{size}", data64=payload)
        assert client.event("message")["data64"] == payload


def test_a_fragmented_message_is_whole_despite_pings_and_split_characters(node):
    text = json.dumps({"op": "ping", "id": "ünï"}, ensure_ascii=False).encode()
    frames = [frame(TEXT, b"", final=False)]
    for byte in text:
        frames += [frame(0, bytes([byte]), final=False), frame(PING, bytes([byte]))]
    with Raw.websocket(node.port) as raw:
        for byte in b"".join(frames) + frame(0):
            raw.send(bytes([byte]))
        assert [raw.frame() for _ in text] == [(PONG, bytes([byte])) for byte in text]
        assert raw.json() == {"op": "ok", "id": "ünï"}


def test_requests_may_follow_the_upgrade_in_one_packet(node):
    with Raw(node.port).send(upgrade() + request("ping", id=1)) as raw:
        status, headers, _ = raw.response()
        assert (status, headers["sec-websocket-accept"]) == (101, "s3pPLMBiTxaQ9kYGzzhZRbK+xOo=")
        assert raw.json() == {"op": "ok", "id": 1}


BREACHES = {
    "unmasked": (frame(TEXT, b"{}", masked=False), 1002),
    "reserved bit": (frame(TEXT, b"{}", reserved=4), 1002),
    "data opcode": (frame(3), 1002),
    "control opcode": (frame(11), 1002),
    "stray continuation": (frame(0, b"{}"), 1002),
    "message inside a message": (frame(TEXT, b"{", final=False) + frame(TEXT, b"}"), 1002),
    "fragmented ping": (frame(PING, final=False), 1002),
    "long ping": (frame(PING, b"x" * 126), 1002),
    "padded length": (b"\x81\xfe\x00\x02\0\0\0\0{}", 1002),
    "negative length": (b"\x81\xff" + b"\xff" * 8 + b"\0" * 4, 1002),
    "half a close status": (frame(CLOSE, b"\x03"), 1002),
    "reserved close status": (frame(CLOSE, struct.pack("!H", 1005)), 1002),
    "close reason not UTF-8": (frame(CLOSE, b"\x03\xe8\xff"), 1007),
    "payload not UTF-8": (frame(TEXT, b'{"op":"publish","topic":"t","data":"\xc3("}'), 1007),
    "surrogate": (frame(TEXT, b'{"op":"ping","id":"\xed\xa0\x80"}'), 1007),
    "bad tail": (frame(TEXT, b'{"op":"ping"} \xff'), 1007),
    "goodbye": (frame(CLOSE, struct.pack("!H", 4000) + b"bye"), 4000),
}


@pytest.mark.parametrize("case", BREACHES)
def test_the_connection_closes_with_the_status_that_rfc_6455_gives(node, case):
    data, status = BREACHES[case]
    with node.client() as bystander, Raw.websocket(node.port) as raw:
        assert raw.send(data).close_status() == status
        bystander.call("ping")


def test_bad_requests_get_errors_and_the_connection_goes_on(node):
    with Raw.websocket(node.port) as raw:
        for bad in (frame(TEXT, b"nonsense"), frame(BINARY, b"\1\0"), request("fly")):
            assert raw.send(bad).json()["code"] == "bad_request"
        assert raw.send(request("ping", id=2)).json() == {"op": "ok", "id": 2}


def test_each_reply_has_its_own_message_unless_batch_was_asked_for(node):
    pings = frame(TEXT, b"\n".join(b'{"op":"ping","id":%d}' % id for id in range(20_000)))
    expected = [{"op": "ok", "id": id} for id in range(20_000)]
    with Raw.websocket(node.port) as raw:
        raw.send(pings)
        assert [raw.json() for _ in expected] == expected

        raw.send(request("hello", id="h", batch=True)).json()
        raw.send(pings)
        replies, messages = [], 0
        while len(replies) < len(expected):
            replies += map(json.loads, raw.frame()[1].split(b"\n"))
            messages += 1
        assert replies == expected
        assert messages < len(expected) / 10


def test_the_binary_subprotocol_is_granted_only_when_asked_for(node):
    async def converse():
        async with websockets.connect(node.url, subprotocols=["chat", "blaster.bin"]) as peer:
            await peer.send(b"\x01\x05\x02\x01\x05\x017")  # A ping with the id 7.
            return peer.subprotocol, await asyncio.wait_for(peer.recv(), TIMEOUT)

    assert asyncio.run(converse()) == ("blaster.bin", b"\x02\x03\x03\x017")
    with Raw(node.port).send(upgrade(headers={"Sec-WebSocket-Protocol": "chat"})) as raw:
        assert "sec-websocket-protocol" not in raw.response()[1]


@pytest.mark.parametrize(
    "headers, status",
    [
        ({"Origin": "http://127.0.0.1"}, 101),
        ({"Origin": "https://app.example"}, 101),
        ({"Host": "localhost:1234", "Origin": "http://localhost:1234"}, 101),
        ({"Host": "[::1]:1234"}, 101),
        ({"Origin": "http://127.0.0.1:8000"}, 403),
        ({"Origin": "https://app.example.evil.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "evil.example", "Origin": "http://evil.example"}, 403),
        ({"Host": "localhost.evil.example"}, 403),
        ({"Sec-WebSocket-Version": "8"}, 426),
        ({"Sec-WebSocket-Key": "short"}, 400),
    ],
)
def test_only_sound_upgrades_from_the_nodes_own_or_named_origins_pass(node, headers, status):
    with Raw(node.port).send(upgrade(headers=headers)) as raw:
        assert raw.response()[0] == status


def test_without_a_users_file_the_name_is_taken_on_trust_but_cannot_change(node):
    with node.client() as nameless, node.client("joe") as joe:
        nameless.call("subscribe", sub="s", topic="who")
        for client, sender in ((nameless, "anonymous"), (joe, "joe")):
            client.call("publish", topic="who", data="")
            assert nameless.event("message")["sender"] == sender
        with pytest.raises(BlasterError, match="^conflict"):
            joe.call("hello", user="ann")


def test_a_silent_peer_is_dropped_while_one_that_answers_pings_stays(cluster):
    node = cluster.start(settings={"limits/clientTimeout": 1500})
    with node.client() as idle, Raw.websocket(node.port) as silent:
        assert silent.frame()[0] == PING
        assert silent.close_status() == 1001
        idle.call("ping")


def test_a_slow_reader_stays_although_the_pings_are_stuck_behind_its_backlog(cluster):
    node = cluster.start(settings={"limits/clientTimeout": 2000})
    # Published first, since a reader that sat idle for as long as that may take is rightly dropped.
    values = ({"op": "publish", "topic": f"t/{n}", "data": "x" * 30_000} for n in range(300))
    node.client().call_all(values)
    with Raw.websocket(node.port) as reader:
        reader.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65_536)
        assert reader.send(request("subscribe", id=1, sub="s", topic="t/#")).json()["op"] == "ok"
        for count in range(300):
            if count < 30:
                time.sleep(0.1)  # The slowness that is under test.
            while (received := reader.frame())[0] == PING:
                pass
            assert json.loads(received[1])["op"] == "message"
