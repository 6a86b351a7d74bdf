"""What a bystander suffers while other clients crowd a node: its worst ping, and the node's peak
memory. Default settings; exits with 1 if a target is missed."""

import argparse
import contextlib
import json
import multiprocessing
import resource
import signal
import socket
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).resolve().parents[1] / "integration"))
from support import Client, Cluster, Node, blaster, master, wait_until  # noqa: E402

WORST_PING_MILLIS = 100
PEAK_MIB = 512
DOMAIN = "NEWS"
UPGRADE = (
    b"GET /ws HTTP/1.1\r\nHost: 127.0.0.1\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
    b"Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nSec-WebSocket-Version: 13\r\n\r\n"
)

# A load prepares a node and yields it. What follows the yield is measured.
Load = Callable[[Cluster, int], Iterator[Node]]


def ping_until_told(url: str, login: dict[str, str], pipe: Connection) -> None:
    """Runs in a process of its own, so that the load's own work does not count."""
    with Client(url + "/ws") as client:
        client.call("hello", **login)
        pipe.send(None)
        worst = 0.0
        while not pipe.poll(0.005):
            start = time.monotonic()
            client.call("ping")
            worst = max(worst, time.monotonic() - start)
        pipe.send(worst * 1000)


def publish(node: Node, topics: list[str]) -> dict[str, Any]:
    """Persistent messages. Returns the position of the last."""
    with node.client() as client:
        fields = {"domain": DOMAIN, "data": "x" * 128, "persistent": True}
        lines = [json.dumps({"op": "publish", "topic": topic, **fields}) for topic in topics[:-1]]
        for start in range(0, len(lines), 1000):
            client.send_raw("\n".join(lines[start : start + 1000]))
        reply = client.call("publish", topic=topics[-1], **fields)
    return {"log": reply["log"], "seq": reply["seq"]}


def traffic(node: Node, count: int) -> None:
    publish(node, [f"other/{number % 100}" for number in range(count)])


def devices(count: int) -> list[str]:
    return [f"dev/{number}" for number in range(count)]


def subscribe(client: Client, selectors: list[dict[str, Any]]) -> None:
    client.call_all(
        {"op": "subscribe", "sub": f"s{number}", "domain": DOMAIN, **selector}
        for number, selector in enumerate(selectors)
    )


@contextlib.contextmanager
def crowd(node: Node, requests: list[dict[str, Any]], answer: bytes) -> Iterator[None]:
    """A bare connection for each request, all at once. Each reads until it has had `answer`."""
    with contextlib.ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_connection(("127.0.0.1", node.port), timeout=60))
            for _ in requests
        ]
        for one, request in zip(sockets, requests):
            text = json.dumps({"id": 1, **request}).encode()
            size = bytes([0x80 | len(text)]) if len(text) < 126 else b"\xfe" + len(text).to_bytes(2)
            one.sendall(UPGRADE + b"\x81" + size + bytes(4) + text)
        for one in sockets:
            received = b""
            while answer not in received:
                if not (more := one.recv(4096)):
                    raise RuntimeError(f"a connection of the crowd was closed after {received!r}")
                received += more
        yield


def resuming(cluster: Cluster, scale: int) -> Iterator[Node]:
    """Each of many connections resumes a subscription from before a restart."""
    node = cluster.start()
    after = [publish(node, ["start"])]
    traffic(node, 50_000)
    topics = devices(500 * scale)
    publish(node, topics)
    yield node.restart()
    request = {"op": "subscribe", "sub": "s", "domain": DOMAIN, "after": after}
    with crowd(node, [{**request, "topic": topic} for topic in topics], b'"message"'):
        pass


def rereading(cluster: Cluster, scale: int) -> Iterator[Node]:
    """The same with patterns, for which the log has to be read."""
    node = cluster.start()
    after = [publish(node, ["start"])]
    traffic(node, 20_000)
    publish(node, ["dev/last"])
    yield node.restart()
    request = {"op": "subscribe", "sub": "s", "domain": DOMAIN, "after": after, "topic": "+/last"}
    with crowd(node, [request] * 100 * scale, b'"message"'):
        pass


def slave(cluster: Cluster, scale: int) -> Iterator[Node]:
    """A slave's quiet subscriptions go on, with no gap, after their master's restart."""
    topology = cluster.clusternode("heron", master(DOMAIN))
    heron, frodo = cluster.start("heron", topology), cluster.start("frodo", topology)
    frodo.wait_for_link(heron)
    reader, topics = frodo.client(), devices(2000 * scale)
    subscribe(reader, [{"topic": topic} for topic in topics])
    traffic(heron, 120_000)
    yield heron.restart()
    publish(heron, topics)
    reader.take(len(topics), "message")


def durables(cluster: Cluster, scale: int) -> Iterator[Node]:
    """Durable subscriptions with nothing to read, while the log is trimmed."""
    node = cluster.start()
    topics = devices(min(1000 * scale, 10_000))
    subscribe(node.client(), [{"topic": topic, "durable": topic} for topic in topics])
    traffic(node, 100_000)
    full = node.status()["counters"]["storeBytes"]
    yield node
    traffic(node, 200_000)
    wait_until(lambda: node.status()["counters"]["storeBytes"] < 2 * full, "the log to be trimmed")


def xpath(cluster: Cluster, scale: int) -> Iterator[Node]:
    """The costliest queries on the largest keys. Only the first of them is waited for."""
    node = cluster.start()
    reader = node.client()
    subscribe(reader, [{"xpath": f"//b[preceding-sibling::a{number}]"} for number in range(1000)])
    yield node
    meta = "<o>" + "<b/>" * 2000 + "<a99/><b/></o>"
    for number in range(scale):
        node.client().call("publish", domain=DOMAIN, topic=f"t{number}", data="x", meta=meta)
    reader.event("message")


def stalled(cluster: Cluster, scale: int) -> Iterator[Node]:
    """Subscribers that do not read, and one message of 16 MiB."""
    node = cluster.start()
    with crowd(node, [{"op": "subscribe", "sub": "s", "domain": DOMAIN}] * 100 * scale, b'"ok"'):
        yield node
        node.client().call("publish", domain=DOMAIN, topic="t", data="x" * (16 << 20))
        node.client().call("ping")


def connections(cluster: Cluster, scale: int) -> Iterator[Node]:
    """Clients that connect all at once."""
    node = cluster.start()
    yield node
    with crowd(node, [{"op": "ping"}] * min(2000 * scale, 15_000), b'"ok"'):
        pass


def logins(cluster: Cluster, scale: int) -> Iterator[Node]:
    """Users who log in all at once. Each must be let in, or be told to come back."""
    users = Path(tempfile.mkdtemp(dir=cluster.folder)) / "users"
    blaster("passwd", users, "bystander", env={"BLASTER_PASSWORD": "secret"})
    names = ["bystander", *(f"u{number}" for number in range(100 * scale))]
    hashed = users.read_text().split(":")[1]
    users.write_text("".join(f"{name}:{hashed}" for name in names))
    node = cluster.start(settings={"security/htpasswd": users})
    yield node
    hellos = [{"op": "hello", "user": name, "password": "secret"} for name in names[1:]]
    with crowd(node, hellos, b'"id":1'):
        pass


def loading(cluster: Cluster, scale: int) -> Iterator[Node]:
    """A node that starts with many topics, until it can read them."""
    node = cluster.start()
    publish(node, devices(300_000 * scale))
    yield node.restart()
    client = node.client()
    wait_until(
        lambda: client.reply(client.request("get", domain=DOMAIN, topic="dev/0"))["op"] == "ok",
        "the topics to be loaded",
    )


LOADS: list[Load] = [
    resuming,
    rereading,
    slave,
    durables,
    xpath,
    stalled,
    connections,
    logins,
    loading,
]


def peak_mib(node: Node) -> int:
    return int(Path(f"/proc/{node.pid}/status").read_text().split("VmHWM:")[1].split()[0]) >> 10


def measure(load: Load, scale: int) -> bool:
    with tempfile.TemporaryDirectory(prefix="blaster-bench-") as folder, Cluster(folder) as cluster:
        steps = load(cluster, scale)
        node = next(steps)
        login = {"user": "bystander", "password": "secret"} if load is logins else {}
        ours, theirs = multiprocessing.Pipe()
        multiprocessing.get_context("spawn").Process(
            target=ping_until_told, args=(node.url, login, theirs), daemon=True
        ).start()
        theirs.close()
        ours.recv()
        start = time.monotonic()
        next(steps, None)
        seconds = time.monotonic() - start
        ours.send(None)
        worst, peak = ours.recv(), peak_mib(node)
    # Values are held in memory, within a limit of their own.
    met = worst <= WORST_PING_MILLIS and (peak <= PEAK_MIB or load is loading)
    figures = f"{seconds:5.1f} s, worst ping {worst:4.0f} ms, peak {peak:4} MiB"
    print(f"{load.__name__:12} {figures}{'' if met else '  MISSED'}", flush=True)
    return bool(met)


def main() -> None:
    loads = {load.__name__: load for load in LOADS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("loads", nargs="*", default=[*loads], help="any of: " + ", ".join(loads))
    parser.add_argument("--scale", type=int, default=1, help="times the usual size (default 1)")
    options = parser.parse_args()
    if options.scale < 1 or not set(options.loads) <= set(loads):
        parser.error("--scale must be above 0, and the loads among: " + ", ".join(loads))
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    met = [measure(loads[name], options.scale) for name in options.loads]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
