"""A client of xmlBlaster's SOCKET protocol. It reads only while a test waits for something."""

import base64
import collections
import itertools
import socket
import struct
import zlib
from xml.etree import ElementTree
from xml.sax.saxutils import escape, quoteattr

from support import TIMEOUT, master, wait_until

Frame = collections.namedtuple("Frame", "type id method secret units")

STAYS = "retries='-1'"  # A callback's attributes for a session that outlives its socket.
PERSISTENT = "<persistent/>"
NO_INITIAL = "<initialUpdate>false</initialUpdate>"
ALL = "<history numEntries='-1'/>"
CONSUMABLE = "<msgDistributor typeVersion='ConsumableQueue,1.0'/>"
FORBIDDEN = "^user.security.authorization.notAuthorized"


class Refused(Exception):
    """An exception frame. It reads "code: text", for pytest.raises(Refused, match="^code")."""


def key(oid="", inside="", **attributes):
    written = "".join(f" {name}={quoteattr(value)}" for name, value in attributes.items())
    return f"<key oid={quoteattr(oid)}{written}>{inside}</key>"


def xpath(query, **attributes):
    return key("", escape(query), queryType="XPATH", **attributes)


def to(name, wait=False):
    return f"<destination forceQueuing='{str(wait).lower()}'>{name}</destination>"


def prop(name, value, type=""):
    return f"<clientProperty name='{name}' type='{type}'>{escape(str(value))}</clientProperty>"


def unit(qos="", topic=None, content=b""):
    """`qos` is what goes inside <qos>, and `topic` an oid or a whole key."""
    whole = "" if topic is None else topic if topic.startswith("<") else key(topic)
    content = content.encode() if isinstance(content, str) else content
    return f"<qos>{qos}</qos>\0{whole}\0{len(content)}\0".encode() + content


def texts(messages):
    return [message.content.decode() for message in messages]


class Message:
    def __init__(self, parts, frame):
        self.qos, self.key = (ElementTree.fromstring(text or b"<none/>") for text in parts[:2])
        self.content = parts[2]
        self.frame = frame
        self.oid = self.key.get("oid")
        self.sender = self.qos.findtext("sender")
        self.state = self.value("state", "id") or "OK"
        self.subscription = self.value("subscribe", "id")
        self.route = [node.get("id") for node in self.qos.findall("route/node")]

    def value(self, path, attribute):
        element = self.qos.find(path)
        return None if element is None else element.get(attribute)

    @property
    def properties(self):
        def read(element):
            text = (element.text or "").encode()
            return base64.b64decode(text) if element.get("encoding") == "base64" else text

        return {it.get("name"): read(it) for it in self.qos.findall("clientProperty")}


class Plain:
    def pack(self, data):
        return data

    def unpack(self, data):
        return data


class ZlibStream:
    """Flushes as the Java client does, which leaves no marker to look for."""

    def __init__(self):
        self._packer, self._unpacker = zlib.compressobj(), zlib.decompressobj()

    def pack(self, data):
        return self._packer.compress(data) + self._packer.flush(zlib.Z_PARTIAL_FLUSH)

    def unpack(self, data):
        return self._unpacker.decompress(data)


class ZlibBlocks:
    def __init__(self):
        self._rest = b""

    def pack(self, data):
        blocks = []
        for start in range(0, len(data), 8000):
            plain = data[start : start + 8000]
            packed = zlib.compress(plain)
            if len(packed) < len(plain):
                blocks.append(struct.pack(">BII", 1, len(plain), len(packed)) + packed)
            else:
                blocks.append(struct.pack(">BI", 0, len(plain)) + plain)
        return b"".join(blocks)

    def unpack(self, data):
        self._rest += data
        plain = b""
        while len(self._rest) >= 9:
            packed, first, second = struct.unpack(">BII", self._rest[:9])
            start, size = (9, second) if packed else (5, first)
            assert packed in (0, 1) and max(first, size) < 20_000
            if len(self._rest) < start + size:
                break
            block, self._rest = self._rest[start : start + size], self._rest[start + size :]
            plain += zlib.decompress(block) if packed else block
        return plain


class SocketClient:
    def __init__(self, node, codec=Plain, tls=None, connection=None):
        self.secret = ""
        self.acknowledging = True
        self.bytes_received = 0
        self.pings = 0
        self._socket = connection or socket.create_connection(
            ("127.0.0.1", node.socket_port), TIMEOUT
        )
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if tls:
            self._socket = tls.wrap_socket(self._socket, server_hostname="localhost")
        self._codec = codec()
        self._input = bytearray()
        self._ids = itertools.count(1)
        self._replies = {}
        self._updates = collections.deque()

    def connect(self, name, password="secret", qos="", session="", callback="", **options):
        """`session` and `callback` are attributes; a `callback` of None leaves the element out.

        Options: user, queue (attributes of the callback queue), burst (those of burstMode).
        """
        user = options.get("user", name.split("/")[0])
        qos += f"<securityService><![CDATA[<user>{user}</user><passwd>{escape(password)}</passwd>"
        qos += f"]]></securityService><session name='client/{name}' {session}/>"
        if callback is not None:
            qos += f"<queue relating='callback' {options.get('queue', '')}>"
            qos += f"<callback type='SOCKET' {callback}><burstMode {options.get('burst', '')}/>"
            qos += "</callback></queue>"
        [self.welcome] = self.call("connect", unit(qos))
        self.secret = self.welcome.value("session", "sessionId")
        self.name = self.welcome.value("session", "name")
        self.reconnected = self.welcome.qos.find("reconnected") is not None
        return self

    def publish(self, topic, content="", qos=""):
        [reply] = self.call("publish", unit(qos, topic, content))
        return reply

    def subscribe(self, topic, qos=""):
        [reply] = self.call("subscribe", unit(qos, topic))
        return reply.subscription

    def unsubscribe(self, topic):
        return [reply.subscription for reply in self.call("unSubscribe", unit("", topic))]

    def get(self, topic, qos=""):
        return self.call("get", unit(qos, topic))

    def erase(self, topic, qos=""):
        return [reply.value("key", "oid") for reply in self.call("erase", unit(qos, topic))]

    def disconnect(self, qos=""):
        self.call("disconnect", unit(qos))

    def take(self, count):
        """The next `count` updates."""
        while len(self._updates) < count:
            self.read()
        return [self._updates.popleft() for _ in range(count)]

    def drain(self):
        """The updates that the node had ready, or had once the earlier ones were acknowledged."""
        seen = None
        while seen != len(self._updates):
            seen = len(self._updates)
            self.call("ping")
        return self.take(seen)

    def answer(self, update, error=None):
        """For when `acknowledging` is off."""
        frame = update.frame if isinstance(update, Message) else update
        body = f"{error}\0no\0" "0\0".encode() if error else b"\0\0" b"0\0"
        self.send(self.frame(frame.method, body, frame.id, "E" if error else "R"))

    def frame(self, method, body=b"", id="0", type="I"):
        rest = f"\0\0{type}\0\0" f"1{id}\0{method}\0{self.secret}\0\0".encode() + body
        return str(10 + len(rest)).rjust(10).encode() + rest

    def send(self, data):
        self._socket.sendall(self._codec.pack(data))

    def request(self, method, body=b""):
        """Sends a call without waiting. Returns its id, for result()."""
        id = str(next(self._ids))
        self.send(self.frame(method, body, id))
        return id

    def result(self, id):
        while id not in self._replies:
            self.read()
        frame = self._replies.pop(id)
        if frame.type == "E":
            raise Refused(": ".join(part.decode() for part in frame.units[0][:2]))
        return [Message(parts, frame) for parts in frame.units]

    def call(self, method, body=b""):
        return self.result(self.request(method, body))

    def read(self):
        data = self._socket.recv(1 << 16)
        if not data:
            raise ConnectionError("the node closed the connection")
        self.bytes_received += len(data)
        self._input += self._codec.unpack(data)
        while len(self._input) >= 10 and len(self._input) >= (size := int(self._input[:10])):
            self._handle(self._decode(bytes(self._input[10:size])))
            del self._input[:size]

    def wait_closed(self):
        try:
            while True:
                self.read()
        except ConnectionError:
            self.drop()

    def leave(self):
        """Ends the connection with no `disconnect`, and waits until the node has noticed."""
        self.acknowledging = False
        self._socket.shutdown(socket.SHUT_WR)
        self.wait_closed()

    def drop(self):
        self._socket.close()

    @staticmethod
    def _decode(data):
        id, method, secret, _, body = data[6:].split(b"\0", 4)
        units = []
        while body:
            qos, topic, size, body = body.split(b"\0", 3)
            units.append((qos, topic, body[: int(size)]))
            body = body[int(size) :]
        return Frame(chr(data[2]), id.decode(), method.decode(), secret.decode(), units)

    def _handle(self, frame):
        if frame.type != "I":
            self._replies[frame.id] = frame
            return
        if frame.method == "ping":
            self.pings += 1
        else:
            self._updates.extend(Message(parts, frame) for parts in frame.units)
        if frame.method != "updateOneway" and self.acknowledging:
            self.answer(frame)


def start_pair(cluster, settings=None, **rule):
    """heron, the master of NEWS, and its slave frodo."""
    topology = cluster.clusternode("heron", master("NEWS", **rule)) + cluster.clusternode("frodo")
    heron, frodo = (cluster.start(id, topology, settings) for id in ("heron", "frodo"))
    frodo.wait_for_link(heron)
    return heron, frodo


def consumed(asker, topic, workers):
    """What each worker gets until that ConsumableQueue is empty."""
    shares = [[] for _ in workers]

    def is_empty():
        for worker, share in zip(workers, shares):
            share += texts(worker.drain())
        return asker.get(topic, ALL) == []

    wait_until(is_empty, "the messages to be consumed")
    return shares


def login(node, name="joe", codec=Plain, **options):
    """A connected client. `name` is LOGIN or LOGIN/NUMBER, and the options are connect()'s."""
    return SocketClient(node, codec).connect(name, **options)
