"""Sites on real lines: TLS at a modem's speed, paths and proxies, and working alone."""

import base64
import contextlib
import os
import re
import socket
import socketserver
import sys
import threading
import time

import pytest

from support import ROOT, blasterd, clusternode, free_port, master, wait_until


def noise(size):
    return base64.b64encode(os.urandom(size))[:size].decode()


class Intermediary(socketserver.ThreadingTCPServer):
    """An HTTP proxy or a reverse one, in front of one port. It notes each request's head."""

    allow_reuse_address = daemon_threads = True

    def __init__(self, target_port):
        self.port, self.target_port, self.heads = free_port(), target_port, []
        self.login = None
        super().__init__(("127.0.0.1", self.port), None)
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def finish_request(self, near, _):
        head = b""
        while not head.endswith(b"\r\n\r\n") and (byte := near.recv(1)):
            head += byte
        self.heads.append(head.decode())
        if self.login and base64.b64encode(self.login) not in head:
            return near.sendall(b"HTTP/1.1 407 Login\r\nContent-Length: 0\r\n\r\n")
        with socket.create_connection(("127.0.0.1", self.target_port)) as far:
            if head.startswith(b"CONNECT"):
                near.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
            else:
                far.sendall(head)
            threading.Thread(target=self.pump, args=(far, near), daemon=True).start()
            self.pump(near, far)

    @staticmethod
    def pump(source, sink):
        with contextlib.suppress(OSError):
            while chunk := source.recv(65536):
                sink.sendall(chunk)


@pytest.fixture
def intermediary(cluster):
    with Intermediary(cluster.port("hub")) as server:
        yield server
        server.shutdown()


def start_hub(cluster, **options):
    return cluster.start("hub", clusternode("hub", None, master("ships/*")), **options)


def through(proxy, url):
    address = f"{url}<attribute name='proxy'>{proxy}</attribute>"
    return clusternode("hub", address, master("ships/*"))


def test_a_tls_link_at_9600_bits_and_two_seconds_carries_a_reply_of_ten(cluster, certificates):
    hub, line = start_hub(cluster, tls=certificates), cluster.proxy("hub")
    line.throttle(9600)
    line.delay(1)
    data = noise(12_000)
    hub.client().call("enqueue", domain="ships/a", queue="q", data=data)
    topology = clusternode("hub", line.url.replace("ws:", "wss:"), master("ships/*"))
    ship = cluster.start("ship", topology, {"tls/ca": certificates.ca})
    ship.wait_for_link(hub)
    worker = ship.client()
    [job] = worker.call("pull", domain="ships/a", queue="q", lease=6000)["jobs"]
    assert job["data"] == data
    assert hub.client().call("stats", domain="ships/a", queue="q")["leased"] == 1
    assert line.connections == 1


def test_an_idle_link_with_idle_workers_goes_quiet(cluster):
    """With both timeouts at a fiftieth, three seconds stand for 150."""
    quick = {"cluster/linkTimeout": "200ms", "cluster/grace": "200ms"}
    hub, line = start_hub(cluster, settings=quick), cluster.proxy("hub")
    ship = cluster.start("ship", clusternode("hub", line.url, master("ships/*")), quick)
    ship.wait_for_link(hub)
    worker = ship.client()
    worker.call("worker", domain="ships/a", queue="q")
    words = ["--url", ship.url, "work", "other", "--domain", "ships/a", "--", "true"]
    cluster.spawn(ship.bin / "blaster", *words)
    wait_until(lambda: hub.post("stats", domain="ships/a", queue="other").json.get("workers"))

    def is_quiet():
        before = line.bytes_up + line.bytes_down
        time.sleep(3)  # A rate can only be measured over time.
        return (line.bytes_up + line.bytes_down - before) * 86_400 / 150 < 100_000

    wait_until(is_quiet, "the link to rest")
    hub.client().call("enqueue", domain="ships/a", queue="q", data="x")
    assert worker.event("ready")["queue"] == "q"


@pytest.mark.parametrize("path", ["/blaster", "/blaster/", "/blaster/ws", "/blaster/link"])
def test_a_link_keeps_the_path_of_its_address(cluster, intermediary, path):
    hub = start_hub(cluster)
    url = f"ws://127.0.0.1:{intermediary.port}{path}"
    cluster.start("ship", clusternode("hub", url, master("ships/*"))).wait_for_link(hub)
    assert intermediary.heads[0].startswith("GET /blaster/link ")


def test_a_tls_link_goes_through_an_http_proxy_that_asks_for_a_login(
    cluster, intermediary, certificates
):
    hub = start_hub(cluster, tls=certificates)
    intermediary.login = b"crew:p@ss:word"
    place = f"127.0.0.1:{intermediary.port}"
    trust = {"tls/ca": certificates.ca}
    ship = cluster.start("ship", through(f"http://crew:wrong@{place}", hub.url), trust)
    ship.wait_for_log(f"through {place}: the proxy answered HTTP 407")

    ship.reload(through(f"http://crew:p@ss:word@{place}", hub.url))
    ship.wait_for_link(hub)
    assert (
        ship.client().call("publish", domain="ships/a", topic="t", data="x")["route"][-1] == "hub"
    )
    assert intermediary.heads[-1].startswith(f"CONNECT 127.0.0.1:{hub.port} ")
    assert "wrong" not in ship.log() and "p@ss" not in ship.log()


@pytest.mark.parametrize(
    ("proxy", "url", "complaint"),
    [
        ("socks5://u:secret@127.0.0.1:1080", "ws://127.0.0.1:1", "a proxy is written http://"),
        ("http://u:secret@127.0.0.1", "ws://127.0.0.1:1", "a proxy is written http://"),
        ("http://:3128", "ws://127.0.0.1:1/a?b", "with no ? or #"),
        ("http://proxy.invalid:3128", "ws://127.0.0.1:1", "would go to proxy.invalid in the clear"),
    ],
)
def test_a_bad_proxy_or_path_is_refused_at_start(tmp_path, proxy, url, complaint):
    file = tmp_path / "ship.properties"
    file.write_text(through(proxy, url) + "cluster.node.id=ship\npasswd[ship]=secret\n")
    result = blasterd("-check", "-propertyFile", file, check=False)
    assert result.returncode != 0 and complaint in result.stderr and "secret" not in result.stderr


def test_a_site_serves_its_mirror_after_a_restart_alone_and_then_gets_only_changes(cluster):
    hub, line = start_hub(cluster), cluster.proxy("hub")
    office = hub.client()
    for topic in "abc":
        office.call("publish", domain="ships/all", topic=topic, data=noise(50_000))
    topology = clusternode("hub", line.url, master("ships/*"))
    ship = cluster.start("ship", topology, {"cluster/mirror": "ships/all"})
    wait_until(lambda: ship.status()["counters"]["received"] == 3, "the first copy")
    line.cut()
    ship.stop()
    office.call("publish", domain="ships/all", topic="b", data="new")

    crew = ship.start().client()
    reply = crew.call("get", domain="ships/all")
    assert reply["stale"] and [len(value["data"]) for value in reply["messages"]] == [50_000] * 3
    crew.call("subscribe", sub="s", domain="ships/all")
    assert all(value["initial"] and value["stale"] for value in crew.take(3, "message"))
    before = line.bytes_down
    line.heal()
    change = crew.event("message")
    assert change["data"] == "new" and "stale" not in change
    assert line.bytes_down - before < 2000


def test_the_fleet_demo_takes_a_ship_through_an_outage(cluster):
    demo = cluster.spawn(sys.executable, ROOT / "demo/fleet/run.py")
    assert demo.wait(120) == 0, demo.log()
    log = demo.log()
    assert "may not write for ship-1: forbidden" in log and "'edition 7', with stale=True" in log
    assert "one position: 'fix 2000'" in log and "the alarm is in after" in log
    assert int(re.search(r"whole after ([\d,]+) more", log)[1].replace(",", "")) < 50_000
