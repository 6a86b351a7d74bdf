"""MQTT packet by packet, for tests that must choose or see every byte."""

import socket
import struct
from dataclasses import dataclass, field

from support import TIMEOUT

(CONNECT, CONNACK, PUBLISH, PUBACK, PUBREC, PUBREL, PUBCOMP) = range(1, 8)
(SUBSCRIBE, SUBACK, UNSUBSCRIBE, UNSUBACK, PINGREQ, PINGRESP, DISCONNECT, AUTH) = range(8, 16)

# A subscription's options, beside its QoS.
NO_LOCAL, RETAIN_AS_PUBLISHED, RETAINED_IF_NEW, RETAINED_NEVER = 4, 8, 16, 32

# Each property's number and form: a size in bytes, "varint", "text", "bytes" or "pair".
PROPERTIES = {
    "payload_format": (0x01, 1),
    "expiry": (0x02, 4),
    "content_type": (0x03, "text"),
    "response_topic": (0x08, "text"),
    "correlation": (0x09, "bytes"),
    "subscription_id": (0x0B, "varint"),
    "session_expiry": (0x11, 4),
    "assigned_id": (0x12, "text"),
    "method": (0x15, "text"),
    "auth_data": (0x16, "bytes"),
    "problems": (0x17, 1),
    "delay": (0x18, 4),
    "reason": (0x1F, "text"),
    "receive_maximum": (0x21, 2),
    "aliases": (0x22, 2),
    "alias": (0x23, 2),
    "user": (0x26, "pair"),
    "packet_size": (0x27, 4),
}
_NAMES = {number: name for name, (number, _) in PROPERTIES.items()}


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def sized(text):
    data = text.encode() if isinstance(text, str) else text
    return struct.pack(">H", len(data)) + data


def packet(type, body=b"", flags=None):
    if flags is None:
        flags = 2 if type in (PUBREL, SUBSCRIBE, UNSUBSCRIBE) else 0
    return bytes([type << 4 | flags]) + varint(len(body)) + body


def properties(**values):
    """`user` is a list of pairs."""
    body = b""
    for name, value in values.items():
        number, form = PROPERTIES[name]
        if form == "pair":
            body += b"".join(bytes([number]) + sized(key) + sized(text) for key, text in value)
        elif isinstance(form, int):
            body += bytes([number]) + value.to_bytes(form, "big")
        else:
            body += bytes([number]) + (varint(value) if form == "varint" else sized(value))
    return varint(len(body)) + body


class _Fields:
    def __init__(self, read):
        self.read = read

    def number(self, size):
        return int.from_bytes(self.read(size), "big")

    def varint(self):
        byte = self.number(1)
        return byte if byte < 128 else byte & 127 | self.varint() << 7

    def value(self, form):
        if isinstance(form, int):
            return self.number(form)
        if form == "pair":
            return self.value("text"), self.value("text")
        if form == "varint":
            return self.varint()
        data = self.read(self.number(2))
        return data.decode() if form == "text" else data


class _Body(_Fields):
    def __init__(self, data):
        super().__init__(self._take)
        self.rest = data

    def _take(self, size):
        assert size <= len(self.rest), "the node sent a packet that is cut short"
        taken, self.rest = self.rest[:size], self.rest[size:]
        return taken

    def properties(self):
        body, found = _Body(self.read(self.varint())), {}
        while body.rest:
            name = _NAMES[body.number(1)]
            value = body.value(PROPERTIES[name][1])
            assert name == "user" or name not in found
            found[name] = found.get(name, []) + [value] if name == "user" else value
        return found


@dataclass
class Packet:
    type: int
    id: int = 0
    code: int = 0
    present: bool = False
    topic: str = ""
    payload: bytes = b""  # For SUBACK and UNSUBACK: the codes.
    qos: int = 0
    retain: bool = False
    dup: bool = False
    properties: dict = field(default_factory=dict)

    @classmethod
    def parse(cls, first, data, version):
        it, body = cls(first >> 4), _Body(data)
        if it.type == PUBLISH:
            it.dup, it.qos, it.retain = bool(first & 8), first >> 1 & 3, bool(first & 1)
            it.topic = body.value("text")
        else:
            assert first & 15 == (2 if it.type == PUBREL else 0)
        if it.qos or PUBACK <= it.type <= UNSUBACK:
            it.id = body.number(2)
        if it.type == CONNACK:
            it.present = bool(body.number(1))
        if it.type not in (PUBLISH, SUBACK, UNSUBACK) and body.rest:
            it.code = body.number(1)
        if version == 5 and body.rest:
            it.properties = body.properties()
        it.payload = body.rest
        return it


class Mqtt:
    """One connection. Messages that come while an answer is awaited wait in `early`."""

    def __init__(self, port, version=5):
        self.version = version
        self.socket = socket.create_connection(("127.0.0.1", port), TIMEOUT)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.early = []
        self.connack = None
        self._input = self.socket.makefile("rb")
        self._last_id = 0

    def send(self, *packets):
        self.socket.sendall(b"".join(packets))

    def read(self):
        """The next packet, or None at the end of the connection."""
        try:
            first = self._input.read(1)
        except ConnectionResetError:
            return None
        if not first:
            return None
        size = _Fields(self._input.read).varint()
        return Packet.parse(first[0], self._input.read(size), self.version)

    def expect(self, type):
        while (got := self.read()) and got.type == PUBLISH and type != PUBLISH:
            self.early.append(got)
        assert got and got.type == type, got
        return got

    def _properties(self, values):
        return properties(**values) if self.version == 5 else b""

    def connect_packet(self, id="", clean=True, keep_alive=0, will=None, login=(), **more):
        """`will` has `topic` and `payload`, and perhaps `qos`, `retain` and properties."""
        flags, tail = clean << 1 | (0, 0x80, 0xC0)[len(login)], sized(id)
        if will := dict(will or {}):
            flags |= 4 | will.pop("qos", 0) << 3 | will.pop("retain", False) << 5
            message = sized(will.pop("topic")) + sized(will.pop("payload"))
            tail += self._properties(will) + message
        head = sized("MQTT") + struct.pack(">BBH", self.version, flags, keep_alive)
        return packet(CONNECT, head + self._properties(more) + tail + b"".join(map(sized, login)))

    def connect(self, id="", **options):
        self.send(self.connect_packet(id, **options))
        self.connack = self.expect(CONNACK)
        return self

    def publish_packet(self, topic, payload, qos=0, id=0, retain=False, dup=False, **more):
        head = sized(topic) + (struct.pack(">H", id) if qos else b"") + self._properties(more)
        data = payload.encode() if isinstance(payload, str) else payload
        return packet(PUBLISH, head + data, dup << 3 | qos << 1 | retain)

    def publish(self, topic, payload, qos=1, **options):
        """Goes through the whole exchange. Returns PUBACK or PUBREC."""
        id = self._next_id()
        self.send(self.publish_packet(topic, payload, qos, id, **options))
        answer = qos and self.expect(PUBACK if qos == 1 else PUBREC)
        assert not qos or answer.id == id
        if qos == 2 and answer.code < 0x80:
            self.ack(PUBREL, id)
            assert self.expect(PUBCOMP).id == id
        return answer

    def ack(self, type, id, code=None):
        self.send(packet(type, struct.pack(">H", id) + (b"" if code is None else bytes([code]))))

    def subscribe(self, *filters, options=1, **more):
        """Returns the codes."""
        body = b"".join(sized(filter) + bytes([options]) for filter in filters)
        return self._ask(SUBSCRIBE, self._properties(more) + body)

    def unsubscribe(self, *filters):
        return self._ask(UNSUBSCRIBE, self._properties({}) + b"".join(map(sized, filters)))

    def _ask(self, type, body):
        id = self._next_id()
        self.send(packet(type, struct.pack(">H", id) + body))
        answer = self.expect(type + 1)
        assert answer.id == id
        return list(answer.payload)

    def _next_id(self):
        self._last_id = self._last_id % 0xFFFF + 1
        return self._last_id

    def message(self, ack=True):
        got = self.early.pop(0) if self.early else self.expect(PUBLISH)
        if ack and got.qos:
            self.ack(PUBACK if got.qos == 1 else PUBREC, got.id)
        if ack and got.qos == 2:
            assert self.expect(PUBREL).id == got.id
            self.ack(PUBCOMP, got.id)
        return got

    def texts(self, count):
        return [self.message().payload.decode() for _ in range(count)]

    def until(self, last="end"):
        """The messages before the one with that payload."""
        got = []
        while (message := self.message()).payload != last.encode():
            got.append(message)
        return got

    def ping(self):
        self.send(packet(PINGREQ))
        self.expect(PINGRESP)

    def disconnect(self, code=0, **more):
        """Returns once the node has closed the connection."""
        self.send(packet(DISCONNECT, bytes([code]) + properties(**more) if code or more else b""))
        while self.read():
            pass
        self.close()

    def farewell(self):
        """Waits for the node to close. Returns the code of its DISCONNECT, which only 5 has."""
        code = self.expect(DISCONNECT).code if self.version == 5 else None
        assert self.read() is None
        return code

    def close(self):
        self._input.close()
        self.socket.close()


def connect(node, id="", version=5, **options):
    """A client that the node has let in, on its WebSocket port."""
    client = Mqtt(node.port, version).connect(id, **options)
    assert client.connack.code == 0, client.connack
    return client


def resume(node, id, version=5, **options):
    """The same, with a session that outlasts the test."""
    lasting = {"session_expiry": 3600} if version == 5 else {}
    return connect(node, id, version, **({"clean": False} | lasting | options))
