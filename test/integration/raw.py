"""Bare sockets, for what a well-behaved client library will not send."""

import json
import os
import socket
import struct

from support import TIMEOUT, basic

TEXT, BINARY, CLOSE, PING, PONG = 1, 2, 8, 9, 10


def frame(opcode, payload=b"", final=True, masked=True, reserved=0):
    size = len(payload)
    mark, length = size, b""
    if size > 125:
        mark, length = (
            (126, size.to_bytes(2, "big")) if size < 65536 else (127, size.to_bytes(8, "big"))
        )
    head = bytes([final << 7 | reserved << 4 | opcode, masked << 7 | mark]) + length
    if not masked:
        return head + payload
    key = os.urandom(4)
    stream = (key * (size // 4 + 1))[:size]
    hidden = int.from_bytes(payload, "big") ^ int.from_bytes(stream, "big")
    return head + key + hidden.to_bytes(size, "big")


def request(op, **fields):
    return frame(TEXT, json.dumps({"op": op, **fields}).encode())


def head(method, path, headers=None):
    fields = {"Host": "127.0.0.1"} | (headers or {})
    lines = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
    return f"{method} {path} HTTP/1.1\r\n{lines}\r\n".encode()


def upgrade(path="/ws", headers=None):
    fields = {
        "Upgrade": "websocket",
        "Connection": "keep-alive, Upgrade",
        "Sec-WebSocket-Version": "13",
        "Sec-WebSocket-Key": "dGhlIHNhbXBsZSBub25jZQ==",
    }
    return head("GET", path, fields | (headers or {}))


def link_upgrade(headers=None):
    """As frodo sends it when it dials heron."""
    link = {"Sec-WebSocket-Protocol": "blaster.bin", "Blaster-Node": "heron"}
    return upgrade("/link", basic("frodo") | link | (headers or {}))


class Raw:
    def __init__(self, port, source="127.0.0.1", tls=None):
        self.socket = socket.create_connection(("127.0.0.1", port), TIMEOUT, (source, 0))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_hostname="localhost")
        self.input = self.socket.makefile("rb")

    @classmethod
    def websocket(cls, port, headers=None):
        raw = cls(port).send(upgrade(headers=headers))
        assert raw.response()[0] == 101
        return raw

    def send(self, data):
        self.socket.sendall(data)
        return self

    def response(self):
        """The next HTTP response, as (status, headers with lower-case names, body)."""
        status = int(self.input.readline().split()[1])
        lines = iter(lambda: self.input.readline().decode().strip(), "")
        headers = {name.lower(): value for name, value in (it.split(": ", 1) for it in lines)}
        return status, headers, self.input.read(int(headers.get("content-length", 0)))

    def frame(self):
        """The next frame, as (opcode, payload)."""
        first, size = self.input.read(2)
        if size > 125:
            size = int.from_bytes(self.input.read(2 if size == 126 else 8), "big")
        return first & 15, self.input.read(size)

    def json(self):
        while (received := self.frame()) == (PONG, b""):  # The node shows that it is alive.
            pass
        opcode, payload = received
        assert opcode == TEXT, (opcode, payload)
        return json.loads(payload)

    def close_status(self):
        """Skips to the close frame, and checks that the connection ends after it."""
        while (received := self.frame())[0] != CLOSE:
            pass
        assert self.ended()
        return struct.unpack("!H", received[1][:2])[0]

    def ended(self):
        try:
            return self.input.read(1) == b""
        except ConnectionResetError:
            return True

    def close(self):
        self.input.close()
        self.socket.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
