"""For thin_lines.py: each broker as an edge that keeps a backlog, a hub, and a line between."""

import contextlib
import json
import queue
import socket
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import servers  # It sets the path for the tests' modules.
from mqtt_client import PUBACK, Mqtt  # type: ignore[import]
from servers import DOMAIN, Cluster
from support import clusternode, free_port, master, wait_until

DELAY = 0.3
BATCH = 500


class Message(NamedTuple):
    topic: str
    data: str
    latest: bool = False
    urgent: bool = False


class Arrival(NamedTuple):
    time: float
    data: str


def in_thread(work: Callable[..., None], *arguments: object) -> None:
    """The work ends quietly when its socket does."""

    def run() -> None:
        with contextlib.suppress(OSError):
            work(*arguments)

    threading.Thread(target=run, daemon=True).start()


class Line:
    """Leads to a loopback port, a packet at a time. Until it is opened, it refuses connections."""

    def __init__(self, target: int) -> None:
        self.port = free_port()
        self.bytes = 0
        self._target = target
        self._sockets: list[socket.socket] = []
        self._bytes_per_second = float("inf")

    def open(self, bits_per_second: int | None) -> None:
        self._bytes_per_second = bits_per_second / 8 if bits_per_second else float("inf")
        listener = self._socket()
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(("127.0.0.1", self.port))
        listener.listen()
        in_thread(self._accept, listener)

    def cut(self) -> None:
        while self._sockets:
            with self._sockets.pop() as end, contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
        self.bytes = 0

    def _socket(self) -> socket.socket:
        end = socket.socket()
        end.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 32768)  # The kernel doubles it.
        end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._sockets.append(end)
        return end

    def _accept(self, listener: socket.socket) -> None:
        while True:
            near, far = listener.accept()[0], self._socket()
            self._sockets.append(near)
            far.connect(("127.0.0.1", self._target))
            for source, sink in (near, far), (far, near):
                in_flight: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()
                in_thread(self._take, source, in_flight)
                in_thread(self._deliver, in_flight, sink)

    def _take(self, source: socket.socket, in_flight: Any) -> None:
        free_at = 0.0
        packet = int(min(max(self._bytes_per_second / 100, 256), 65536))
        try:
            while chunk := source.recv(packet):
                waiting_since = free_at if time.monotonic() < free_at + 0.05 else time.monotonic()
                free_at = waiting_since + len(chunk) / self._bytes_per_second
                in_flight.put((free_at + DELAY, chunk))
                time.sleep(max(0, free_at - time.monotonic()))
        finally:
            in_flight.put((0, b""))

    def _deliver(self, in_flight: Any, sink: socket.socket) -> None:
        for due, chunk in iter(in_flight.get, (0, b"")):
            time.sleep(max(0, due - time.monotonic()))
            self.bytes += len(chunk)
            sink.sendall(chunk)
        sink.shutdown(socket.SHUT_RDWR)


class Pair:
    """It starts with its line cut."""

    line: Line

    def __init__(self) -> None:
        self.arrivals: list[Arrival] = []  # At a subscriber of the hub.

    def queue(self, messages: list[Message]) -> None:
        """Returns once the edge has acknowledged them all."""
        for start in range(0, len(messages), BATCH):
            self.publish(messages[start:][:BATCH])

    def publish(self, messages: list[Message]) -> None:
        raise NotImplementedError

    def arrive(self, data: str) -> None:
        self.arrivals.append(Arrival(time.monotonic(), data))

    @staticmethod
    def wait_for(condition: Callable[[], object], seconds: float) -> bool:
        with contextlib.suppress(TimeoutError):
            return bool(wait_until(condition, timeout=seconds))
        return False

    def __enter__(self) -> "Pair":
        return self

    def __exit__(self, *_: object) -> None:
        self.line.cut()


class Blaster(Pair):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__()
        hub = cluster.start("hub", cluster.clusternode("hub", master(DOMAIN)))
        self.line = Line(hub.port)
        url = f"ws://127.0.0.1:{self.line.port}"
        self._edge = cluster.start("edge", clusternode("hub", url, master(DOMAIN))).client()
        in_thread(self._read, hub.subscriber(domain=DOMAIN))

    def _read(self, reader: Any) -> None:
        while True:
            self.arrive(reader.event(timeout=600)["data"])

    def publish(self, messages: list[Message]) -> None:
        self._edge.call_all(
            {"op": "publish", "domain": DOMAIN, "topic": one.topic, "data": one.data}
            | {"latest": one.latest, "priority": 9 if one.urgent else 5}
            for one in messages
        )


class NatsClient:
    def __init__(self, port: object, subject: str) -> None:
        self._socket = socket.create_connection(("127.0.0.1", int(str(port))))
        self._file = self._socket.makefile("rb")
        self._socket.sendall(f'CONNECT {{"verbose":false}}\r\nSUB {subject} 1\r\n'.encode())
        self.messages = self._read()

    def ask(self, requests: list[tuple[str, str]]) -> list[Any]:
        lines = (f"PUB {subject} inbox {len(data)}\r\n{data}\r\n" for subject, data in requests)
        self._socket.sendall("".join(lines).encode())
        replies = [json.loads(next(self.messages)) for _ in requests]
        if refused := [reply for reply in replies if "error" in reply]:
            raise RuntimeError(f"JetStream refused a request: {refused[0]}")
        return replies

    def _read(self) -> Iterator[str]:
        for line in self._file:
            if line.startswith(b"PING"):
                self._socket.sendall(b"PONG\r\n")
            if line.startswith(b"MSG"):
                yield self._file.read(int(line.split()[-1])).decode()


class Nats(Pair):
    """The hub's stream takes the leaf's as its source. The alarm has a stream of its own."""

    edge_stream: dict[str, int] = {}

    def __init__(self, cluster: Cluster) -> None:
        super().__init__()
        port = free_port()
        self.line = Line(port)
        url = f"nats://127.0.0.1:{self.line.port}"
        hub = self._start(cluster, "hub", f'listen: "127.0.0.1:{port}", no_advertise: true')
        leaf = self._start(cluster, "edge", f'remotes: [{{ url: "{url}" }}]')
        self._edge = NatsClient(leaf.options["tcp_port"], "inbox")
        self._create(self._edge, "bulk", subjects=["log.*", "ship.*"], **self.edge_stream)
        self._create(self._edge, "alarms", subjects=["alarm"])
        self._hub_port = hub.options["tcp_port"]
        self._sourced = False

    @staticmethod
    def _start(cluster: Cluster, domain: str, leafnodes: str) -> servers.Server:
        store = cluster.folder / domain
        jetstream = f'jetstream {{ store_dir: "{store}", domain: {domain} }}'
        return servers.nats(cluster, f"{jetstream}\nleafnodes {{ {leafnodes} }}")

    @staticmethod
    def _create(client: NatsClient, name: str, **settings: object) -> None:
        client.ask([(f"$JS.API.STREAM.CREATE.{name}", json.dumps({"name": name, **settings}))])

    def queue(self, messages: list[Message]) -> None:
        super().queue(messages)
        if not self._sourced:
            self._sourced = True
            in_thread(self._source)

    def _source(self) -> None:
        """Once the leaf is connected, so that the hub does not wait to try again."""
        wait_until(lambda: self.line.bytes > 0, "the leaf to dial")
        time.sleep(4)
        admin = NatsClient(self._hub_port, "inbox")
        reader = NatsClient(self._hub_port, "read")
        external = {"api": "$JS.edge.API"}
        sources = [{"name": name, "external": external} for name in ("bulk", "alarms")]
        self._create(admin, "all", sources=sources)
        consumer = {"deliver_subject": "read", "ack_policy": "none"}
        request = json.dumps({"stream_name": "all", "config": consumer})
        admin.ask([("$JS.API.CONSUMER.CREATE.all", request)])
        for data in reader.messages:
            self.arrive(data)

    def publish(self, messages: list[Message]) -> None:
        self._edge.ask([(one.topic.replace("/", "."), one.data) for one in messages])


class NatsLastValue(Nats):
    """The leaf keeps one message a subject: for the whole stream, not by a publisher's choice."""

    edge_stream = {"max_msgs_per_subject": 1}


class Mosquitto(Pair):
    """A bridge at QoS 1, with enough in flight to fill the faster line."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__()
        hub = servers.mosquitto(cluster)
        self.line = Line(int(str(hub.options["port"])))
        self.line.open(None)
        bridge = f"connection hub\naddress 127.0.0.1:{self.line.port}\ntopic # out 1"
        settings = f"max_inflight_messages 1000\n{bridge}\nrestart_timeout 1\nnotifications false"
        edge = servers.mosquitto(cluster, settings)
        hub.process.wait_for_log("New bridge connected")
        time.sleep(4 * DELAY)
        self.line.cut()
        self._edge = Mqtt(edge.options["port"], version=4).connect()
        reader = Mqtt(hub.options["port"], version=4).connect()
        reader.subscribe("#", options=0)
        reader.socket.settimeout(None)
        in_thread(self._read, reader)

    def _read(self, reader: Mqtt) -> None:
        while packet := reader.read():
            self.arrive(packet.payload.decode())

    def publish(self, messages: list[Message]) -> None:
        edge, numbered = self._edge, enumerate(messages, 1)
        edge.send(*(edge.publish_packet(one.topic, one.data, 1, id) for id, one in numbered))
        for _ in messages:
            edge.expect(PUBACK)


PAIRS: dict[str, Callable[[Cluster], Pair]] = {
    "Blaster": Blaster,
    "NATS": Nats,
    "NATS, last value": NatsLastValue,
    "Mosquitto": Mosquitto,
}
