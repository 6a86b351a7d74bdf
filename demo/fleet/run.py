"""Starts a secured hub and two ships on thin lines, and takes one ship through an outage."""

import base64
import os
import sys
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parents[1] / "test/integration"))
sys.path.append(str(HERE.parents[1] / "client/python"))
from blaster_client.blocking import Client, connect  # noqa: E402
from support import Certificates, Cluster, Node, Proxy, blaster, wait_until  # noqa: E402
from support.demos import demo_cluster  # noqa: E402

OFFICE = ("office", "office-secret")
BITS_PER_SECOND = 64_000
ROUND_TRIP = 0.6
POSITIONS = 2000
PHOTO_BYTES = 60_000


class Fleet:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.tls = Certificates(cluster.folder)
        self.users = cluster.folder / "users"
        self.add_user(*OFFICE)
        settings = {"security/htpasswd": self.users}
        self.hub = cluster.start("hub", HERE / "hub.properties", settings, tls=self.tls)
        self.lines: dict[str, Proxy] = {}

    def add_user(self, name: str, password: str) -> None:
        blaster("passwd", self.users, name, env={"BLASTER_PASSWORD": password})

    def add_ship(self, id: str) -> Node:
        password = os.urandom(16).hex()
        self.add_user(id, password)
        self.hub.reload()
        line = self.lines[id] = self.cluster.proxy("hub")
        line.throttle(BITS_PER_SECOND)
        line.delay(ROUND_TRIP / 2)
        settings = {"hub.port": line.port, "tls/ca": self.tls.ca, f"passwd[{id}]": password}
        return self.cluster.start(id, HERE / "ship.properties", settings)

    def wait_for(self, ship: Node, state: str) -> None:
        self.hub.wait_for_link(ship, state, login=OFFICE)

    def show_sites(self) -> None:
        for link in self.hub.status(OFFICE)["links"]:
            since = time.strftime("%H:%M:%S", time.localtime(link["since"] / 1000))
            rate = f", {link['rateIn'] * 8 / 1000:.0f} kbit/s" if "rateIn" in link else ""
            backlog = f"{link.get('backlog', 0)} waiting ({link.get('backlogBytes', 0):,} bytes)"
            print(f"  {link['node']}: {link['state']} since {since}, {backlog}{rate}")


def work_alone(fleet: Fleet, ship: Node, crew: Client) -> None:
    print(f"\n{ship.id} loses its line, and is restarted.")
    fleet.lines[ship.id].cut()
    fleet.wait_for(ship, "down")
    ship.restart()
    reply = crew.get(domain="charts")
    [chart] = reply.messages
    print(f"It still has {chart.topic} = {chart.text!r}, with stale={reply.stale}.")

    domain = f"ships/{ship.id}"
    fixes = [
        crew.start(crew.publish, domain=domain, topic="position", data=f"fix {n + 1}", latest=True)
        for n in range(POSITIONS)
    ]
    for fix in fixes:
        fix.result()
    photo = base64.b64encode(os.urandom(PHOTO_BYTES))[:PHOTO_BYTES].decode()
    crew.publish(domain=domain, topic="photo", data=photo, priority=1)
    print(f"It takes {POSITIONS:,} positions with `latest`, and a photo of {PHOTO_BYTES:,} bytes.")


def catch_up(fleet: Fleet, ship: Node, crew: Client, office: Client) -> None:
    print("\nThe hub is restarted too, and remembers its ships:")
    fleet.hub.restart()
    fleet.show_sites()
    news = office.subscribe(domain=f"ships/{ship.id}")

    print("\nThe line is back.")
    line = fleet.lines[ship.id]
    line.heal()
    print(f"The office gets one position: {next(news).text!r}.")
    before = line.bytes_up
    wait_until(lambda: line.bytes_up > before + PHOTO_BYTES // 3, "the photo to be on its way")
    fleet.show_sites()
    began = time.monotonic()
    crew.publish(domain=f"ships/{ship.id}", topic="alarm", data="fire", priority=9)
    topic = next(news).topic
    print(f"An alarm is raised behind the photo; the {topic} is in after", end=" ")
    print(f"{time.monotonic() - began:.1f} s.")

    line.cut()
    fleet.wait_for(ship, "down")
    before = line.bytes_up
    line.heal()
    size = len(next(news).bytes)
    rest = line.bytes_up - before
    print(f"The line breaks once more. The photo's {size:,} bytes are whole after {rest:,} more.")


def show(cluster: Cluster) -> None:
    fleet = Fleet(cluster)
    print(f"Started the hub at {fleet.hub.url}")
    office = connect(fleet.hub.url, user=OFFICE[0], password=OFFICE[1], tls=fleet.tls.context())
    office.publish(domain="charts", topic="north", data="edition 7")
    ships = [fleet.add_ship(id) for id in ("ship-1", "ship-2")]
    print(f"Two ships dial in, at {BITS_PER_SECOND // 1000} kbit/s with {ROUND_TRIP} s round trip:")
    for ship in ships:
        fleet.wait_for(ship, "up")
    fleet.show_sites()
    crew = connect(ships[0].url)
    with crew.subscribe(domain="charts") as charts:
        next(charts)
    refusal = ships[1].post("publish", domain="ships/ship-1", topic="position", data="elsewhere")
    print(f"ship-2 may not write for ship-1: {refusal.json['code']}.")
    with office, crew:
        work_alone(fleet, ships[0], crew)
        catch_up(fleet, ships[0], crew, office)


if __name__ == "__main__":
    with demo_cluster() as cluster:
        show(cluster)
