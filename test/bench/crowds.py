"""What a bystander suffers while other clients crowd a node: its worst ping, and the node's peak
memory. Default settings, at the usual size and at ten times that; exits with 1 if a target is
missed."""

import argparse
import contextlib
import json
import multiprocessing
import resource
import selectors
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).resolve().parents[1] / "integration"))
from support import Client, Cluster, Node, groups, master, wait_until  # noqa: E402
from users import write_users  # noqa: E402

WORST_PING_MILLIS = 100
WORST_FAILOVER_SECONDS = 2
PEAK_MIB = 512
BCRYPT_COST = 10  # That of `blaster passwd`.
DOMAIN = groups.DOMAIN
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
        head = json.dumps({"op": "publish", **fields}).removesuffix("}")
        for start in range(0, len(topics) - 1, 1000):
            batch = topics[start : min(start + 1000, len(topics) - 1)]
            client.send_raw("\n".join(f'{head},"topic":"{topic}"}}' for topic in batch))
        reply = client.call("publish", topic=topics[-1], **fields)
    return {"log": reply["log"], "seq": reply["seq"]}


def traffic(node: Node, count: int) -> None:
    publish(node, [f"other/{number % 100}" for number in range(count)])


def devices(count: int) -> list[str]:
    return [f"dev/{number}" for number in range(count)]


def subscribe(client: Client, selections: list[dict[str, Any]]) -> None:
    client.call_all(
        {"op": "subscribe", "sub": f"s{number}", "domain": DOMAIN, **selector}
        for number, selector in enumerate(selections)
    )


def frame(request: dict[str, Any]) -> bytes:
    text = json.dumps(request).encode()
    size = bytes([0x80 | len(text)]) if len(text) < 126 else b"\xfe" + len(text).to_bytes(2)
    return b"\x81" + size + bytes(4) + text


@contextlib.contextmanager
def crowd(
    node: Node,
    requests: list[dict[str, Any]],
    answer: bytes,
    meanwhile: Callable[[], None] = lambda: None,
) -> Iterator[list[socket.socket]]:
    """A bare connection for each request, all at once. Each reads until it has had `answer`."""
    with contextlib.ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_connection(("127.0.0.1", node.port), timeout=60))
            for _ in requests
        ]
        for one, request in zip(sockets, requests):
            one.sendall(UPGRADE + frame({"id": 1, **request}))
        meanwhile()
        for one in sockets:
            received = b""
            while answer not in received:
                if b'"error"' in received or not (more := one.recv(4096)):
                    raise RuntimeError(f"one of the crowd was turned away after {received!r}")
                received += more
        yield sockets


def prepare_resuming(node: Node, count: int) -> list[dict[str, Any]]:
    """Returns subscriptions that each have one message to find, behind much other traffic."""
    after = [publish(node, ["start"])]
    traffic(node, 50_000)
    publish(node, devices(count))
    request = {"op": "subscribe", "sub": "s", "domain": DOMAIN, "after": after}
    return [{**request, "topic": topic} for topic in devices(count)]


def resuming(cluster: Cluster, scale: int) -> Iterator[Node]:
    """Each of many connections resumes a subscription from before a restart."""
    node = cluster.start()
    requests = prepare_resuming(node, 1000 * scale)
    yield node.restart()
    with crowd(node, requests, b'"message"'):
        pass


def new_leader(cluster: Cluster, scale: int) -> Iterator[Node]:
    """The same at a group's new leader, which must stay the leader."""
    group = groups.Group(cluster, groups.Etcd(cluster).url)
    requests = prepare_resuming(group.start(), 500 * scale)
    group.settled().kill()
    leader = group.leader()
    term = groups.status_of(leader)["term"]
    yield leader
    with crowd(leader, requests, b'"message"'):
        if groups.status_of(leader)["term"] != term:
            raise RuntimeError("the crowd deposed the leader")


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


def abandoned(cluster: Cluster, scale: int) -> Iterator[Node]:
    """The log piles up behind durable subscriptions whose reader has gone, until an admin finds
    and drops them."""
    node = cluster.start()
    with node.client("reader") as reader:
        subscribe(reader, [{"durable": f"d{number}"} for number in range(10 * scale)])
    yield node
    traffic(node, 300_000 * scale)
    admin, full = node.client(), node.status()["counters"]["storeBytes"]
    for item in admin.call("list", kind="durables", domain=DOMAIN)["items"]:
        admin.call("unsubscribe", domain=DOMAIN, durable=item["name"], user=item["user"], drop=True)
    traffic(node, 1)
    wait_until(lambda: node.status()["counters"]["storeBytes"] < full / 2, "the log to be trimmed")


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


def slow_commits(cluster: Cluster, scale: int) -> Iterator[Node]:
    """Publishers that wait for no answer, while each sync of the disk takes a second."""
    library = cluster.folder / "slow.so"
    source = "#include <unistd.h>\nint fdatasync(int file) { sleep(1); return fsync(file); }"
    command = ["c++", "-shared", "-fPIC", "-xc++", "-", "-o", str(library)]
    subprocess.run(command, input=source, text=True, check=True)
    node = cluster.start(env={"LD_PRELOAD": str(library)})
    write = {"op": "publish", "domain": DOMAIN, "topic": "t", "data": "x" * 16_000}
    burst = b"".join(frame({**write, "persistent": number == 0}) for number in range(16))
    with crowd(node, [{"op": "ping"}] * 4 * scale, b'"ok"') as sockets:
        yield node
        flood(sockets, burst, seconds=4)


def flood(sockets: list[socket.socket], burst: bytes, seconds: float) -> None:
    """Sends the burst again and again on each socket, as fast as they take it."""
    sent = dict.fromkeys(sockets, 0)
    with selectors.DefaultSelector() as selector:
        for one in sockets:
            one.setblocking(False)
            selector.register(one, selectors.EVENT_WRITE, one)
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            for one in (key.data for key, _ in selector.select(0.1)):
                sent[one] = (sent[one] + one.send(burst[sent[one] :])) % len(burst)


def names(cluster: Cluster, scale: int) -> Iterator[Node]:
    """More domains than the node may have, each used once and emptied."""
    node = cluster.start()
    client = node.client()
    yield node
    steps = [{"op": "publish", "data": "x"}, {"op": "erase"}]
    for start in range(0, 11_000 * scale, 250):
        used = [f"d{number}" for number in range(start, start + 250)]
        client.call_all({**step, "domain": name, "topic": "t"} for step in steps for name in used)


def everywhere(cluster: Cluster, scale: int) -> Iterator[Node]:
    """Subscriptions that each read 1,000 domains come at once, and go with their connection."""
    node = cluster.start()
    node.client().call_all(
        {"op": "publish", "domain": f"d{number}", "topic": "t", "data": "x"}
        for number in range(1000)
    )
    yield node
    with node.client() as client:
        count = min(300 * scale, 700)
        client.call_all({"op": "subscribe", "sub": f"s{n}", "topic": "none"} for n in range(count))
    wait_until(lambda: node.status()["counters"]["subscriptions"] == 0, "the subscriptions to go")


def connections(cluster: Cluster, scale: int) -> Iterator[Node]:
    """Clients that connect all at once, as far as this machine has descriptors."""
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[0] - 500
    node = cluster.start()
    yield node
    with crowd(node, [{"op": "ping"}] * min(2000 * scale, most), b'"ok"'):
        pass


def logins(cluster: Cluster, scale: int) -> Iterator[Node]:
    """Users who log in all at once, and behind them the `blaster` command. None may be refused or
    give up. More users get cheaper hashes, so that the last always waits for about half a minute
    on one core, which is longer than any timeout of a login."""
    everyone = ["bystander", "last", *(f"u{number}" for number in range(600 * scale))]
    users = cluster.folder / "users"
    cost = max(BCRYPT_COST + 1 - scale.bit_length(), 4)
    hashed = write_users(users, cost, u="secret").read_text().split(":")[1]
    users.write_text("".join(f"{name}:{hashed}" for name in everyone))
    node = cluster.start(settings={"security/htpasswd": users})
    yield node

    def join_the_line() -> None:
        node.blaster("--user", "last", "status", env={"BLASTER_PASSWORD": "secret"}, timeout=300)

    hellos = [{"op": "hello", "user": name, "password": "secret"} for name in everyone[2:]]
    with crowd(node, hellos, b'"ok"', join_the_line):
        pass


def loading(cluster: Cluster, scale: int) -> Iterator[Node]:
    """A node that starts with many topics, until it can read them."""
    node = cluster.start()
    publish(node, devices(350_000 * scale))
    yield node.restart()
    wait_until_loaded(node)


def large_group(cluster: Cluster, scale: int) -> Iterator[Node]:
    """A group with many topics loses its leader. It must commit again in a second or two, and keep
    its new leader while that loads."""
    group = groups.Group(cluster, groups.Etcd(cluster).url)
    publish(group.start(), devices(350_000 * scale))
    leader = group.settled()
    entry = group.others(leader)[0]
    if (seconds := groups.seconds_to_commit(entry, leader.kill)) > WORST_FAILOVER_SECONDS:
        raise RuntimeError(f"the failover took {seconds:.1f} s")
    leader = group.leader()
    term = groups.status_of(leader)["term"]
    yield leader
    wait_until_loaded(leader)
    if groups.status_of(leader)["term"] != term:
        raise RuntimeError("the new leader was deposed")


def wait_until_loaded(node: Node) -> None:
    client = node.client()
    wait_until(
        lambda: client.ask("get", domain=DOMAIN, topic="dev/0")["op"] == "ok",
        "the topics to be loaded",
        timeout=120,
    )


LOADS: list[Load] = [
    resuming,
    new_leader,
    rereading,
    slave,
    durables,
    abandoned,
    xpath,
    stalled,
    slow_commits,
    names,
    everywhere,
    connections,
    logins,
    loading,
    large_group,
]


def measure(load: Load, scale: int) -> bool:
    with Cluster.temporary() as cluster:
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
        worst, peak = ours.recv(), node.peak_rss() >> 20
    # Values are held in memory, within a limit of their own.
    met = worst <= WORST_PING_MILLIS and (peak <= PEAK_MIB or load in (loading, large_group))
    figures = f"{seconds:5.1f} s, worst ping {worst:4.0f} ms, peak {peak:4} MiB"
    print(f"{load.__name__:12} x{scale:<2} {figures}{'' if met else '  MISSED'}", flush=True)
    return bool(met)


def main() -> None:
    loads = {load.__name__: load for load in LOADS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("loads", nargs="*", default=[*loads], help="any of: " + ", ".join(loads))
    parser.add_argument("--scale", type=int, help="times the usual size (default both 1 and 10)")
    options = parser.parse_args()
    scales = [1, 10] if options.scale is None else [options.scale]
    if min(scales) < 1 or not set(options.loads) <= set(loads):
        parser.error("--scale must be above 0, and the loads among: " + ", ".join(loads))
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    met = [measure(loads[name], scale) for name in options.loads for scale in scales]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
