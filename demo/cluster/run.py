"""Starts three nodes, passes a message across them, then sends radar tracks over a thin link."""

import argparse
import sys
import threading
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parents[1] / "test/integration"))
sys.path.append(str(HERE.parents[1] / "client/python"))
from blaster_client.blocking import Client, connect  # noqa: E402
from support import Cluster, Node, Proxy, wait_until  # noqa: E402
from support.demos import demo_cluster  # noqa: E402

LINK_BITS_PER_SECOND = 2_000_000
TRACKS_PER_SECOND = 1200
TRACK_BYTES = 180
BURSTS_PER_SECOND = 20


def cross_the_cluster(publisher: Node, subscriber: Node) -> None:
    with connect(subscriber.url) as fan, connect(publisher.url) as reporter:
        scores = fan.subscribe(domain="RUGBY_NEWS", topic="scores/#")
        print(f"\nA fan subscribes to scores/# at {subscriber.id}.")
        reply = reporter.publish(domain="RUGBY_NEWS", topic="scores/final", data="We win")
        print(f"A reporter publishes at {publisher.id}: {reply.state} by the master.")
        message = next(scores)
    path = " -> ".join([*message["route"], subscriber.id])
    print(f"The fan gets {message.topic} = {message.text!r}, by way of {path}.")


def backlog(node: Node) -> int:
    return sum(link["queued"] for link in node.status()["links"])


def send_burst(radar: Client, domain: str, number: int) -> None:
    size = TRACKS_PER_SECOND // BURSTS_PER_SECOND
    for n in range(number * size, (number + 1) * size):
        track = f"{n:0{TRACK_BYTES}}"
        radar.start(radar.publish_unconfirmed, domain=domain, topic=f"t{n % 90}", data=track)


def run_radar(edge: Node, link: Proxy, domain: str, seconds: int) -> int:
    """A radar and its screen share a node. Returns the bytes that the master sent that node."""
    with connect(edge.url) as radar, connect(edge.url) as screen:
        tracks = screen.subscribe(domain=domain)
        shown: list[str] = []
        threading.Thread(target=shown.extend, args=[(track.text for track in tracks)]).start()
        up, down, start = link.bytes_up, link.bytes_down, time.monotonic()
        print("  second   on screen   backlog   bytes to master   bytes from master")

        def report(label: object) -> None:
            print(
                f"{label:>8}{len(shown):>12,}{backlog(edge):>10,}"
                f"{link.bytes_up - up:>18,}{link.bytes_down - down:>20,}"
            )

        for second in range(1, seconds + 1):
            for number in range((second - 1) * BURSTS_PER_SECOND, second * BURSTS_PER_SECOND):
                send_burst(radar, domain, number)
                time.sleep(max(0, start + (number + 1) / BURSTS_PER_SECOND - time.monotonic()))
            if second % max(1, seconds // 6) == 0:
                report(second)

        sent = seconds * TRACKS_PER_SECOND
        wait_until(lambda: len(shown) >= sent and not backlog(edge), "the link", 30 + seconds)
        report("end")
    if list(map(int, shown)) != list(range(sent)):
        sys.exit("The screen did not get every track once and in order.")
    return int(link.bytes_down - down)


def show(cluster: Cluster, seconds: int) -> None:
    def start(id: str, heron_port: int) -> Node:
        settings = {"heron.port": heron_port, "plugin/socket/port": None}
        node = cluster.start(id, HERE / "cluster.properties", settings)
        print(f"Started {id} at {node.url}")
        return node

    link = cluster.proxy("heron")
    link.throttle(LINK_BITS_PER_SECOND)
    heron = start("heron", cluster.port("heron"))
    frodo = start("frodo", heron.port)
    bilbo = start("bilbo", link.port)
    frodo.wait_for_link(heron)
    bilbo.wait_for_link(heron)
    cross_the_cluster(bilbo, frodo)

    print(
        f"\nbilbo's link to heron carries {LINK_BITS_PER_SECOND / 1e6:g} Mbit/s. A radar at bilbo "
        f"sends {TRACKS_PER_SECOND:,} tracks a second,\nof {TRACK_BYTES} bytes each, to heron and "
        "to a screen beside it."
    )
    print("\nWithout dirtyRead, each track goes to the master and back:")
    echoed = run_radar(bilbo, link, "RADAR", seconds)
    print("\nWith dirtyRead, the screen gets it at once, and the master only confirms:")
    confirmed = run_radar(bilbo, link, "RADAR_DIRTY", seconds)
    print(f"\nWith dirtyRead, the master sent {confirmed / echoed:.1%} as many bytes.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=3, help="of each radar run (default 3)")
    seconds = parser.parse_args().seconds
    if seconds < 1:
        parser.error("--seconds must be at least 1")
    with demo_cluster() as cluster:
        show(cluster, seconds)


if __name__ == "__main__":
    main()
