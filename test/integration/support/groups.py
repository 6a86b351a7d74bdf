"""A real etcd, a replica group on it, and clients that keep it busy."""

import contextlib
import itertools
import threading
import time

from .client import BlasterError
from .network import free_port
from .nodes import master
from .programs import run, server_program
from .waiting import TIMEOUT, wait_until
from .web import http

DOMAIN = "JOBS"


class Etcd:
    """One etcd member on loopback. With `tls` (Certificates), it wants a client certificate."""

    def __init__(self, cluster, tls=None):
        self.port = free_port()
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        peer = f"http://127.0.0.1:{free_port()}"
        options = {
            "data-dir": cluster.folder / f"etcd-{self.port}",
            "listen-client-urls": self.url,
            "advertise-client-urls": self.url,
            "listen-peer-urls": peer,
            "initial-advertise-peer-urls": peer,
            "initial-cluster": f"default={peer}",
            # A lone member need not wait long to elect itself.
            "heartbeat-interval": 10,
            "election-timeout": 50,
        }
        self._tls = tls and tls.context()
        if tls:
            self._tls.load_cert_chain(tls.cert, tls.key)
            options |= {"cert-file": tls.cert, "key-file": tls.key, "trusted-ca-file": tls.ca}
            options["client-cert-auth"] = "true"
        flags = [f"--{name}={value}" for name, value in options.items()]
        self.process = cluster.spawn(server_program("etcd"), *flags)
        self.wait()

    def wait(self):
        wait_until(self._healthy, "etcd to serve")

    def control(self, *arguments):
        """Runs etcdctl. Returns what it printed."""
        return run([server_program("etcdctl"), f"--endpoints={self.url}", *arguments]).stdout

    def _healthy(self):
        assert self.process.running, self.process.log()
        with contextlib.suppress(OSError):
            return http(self.url + "/health", tls=self._tls).status == 200


class Group:
    """Nodes that replicate some domains. They have yet to start."""

    _numbers = itertools.count(1)

    def __init__(
        self,
        cluster,
        etcd_urls,
        ids=("heron", "frodo", "bilbo"),
        settings=None,
        tls=None,
        name=None,
        domains=(DOMAIN,),
    ):
        self.name = name or f"g{next(self._numbers)}"
        self._rule = master(*domains, group=self.name)
        self._cluster = cluster
        self._tls = tls
        self._settings = {"cluster/etcd": etcd_urls, **(settings or {})}
        self.nodes = [self.add(id, ids) for id in ids]

    def topology(self, ids):
        return "".join(self._cluster.clusternode(id, self._rule) for id in ids)

    def add(self, id, ids):
        return self._cluster.add(id, self.topology(ids), self._settings, tls=self._tls)

    def start(self):
        """Starts the nodes that are not running. Returns the leader, once all are in sync."""
        for node in self.nodes:
            if not node.running:
                node.start()
        return self.settled()

    def settled(self):
        def leader_of_all():
            leader = self.leader()
            status = status_of(leader)
            if "problem" in status or status["inSync"] != sorted(node.id for node in self.nodes):
                return None
            return all(status_of(node).get("leader") == leader.id for node in self.nodes) and leader

        return wait_until(leader_of_all, "all members to be in sync")

    def leader(self, among=None):
        def leading():
            running = (node for node in among or self.nodes if node.running)
            return next((it for it in running if status_of(it).get("leader") == it.id), None)

        return wait_until(leading, "a leader")

    def others(self, node):
        return [other for other in self.nodes if other is not node]


def status_of(node):
    return node.status()["groups"][0]


def wait_for_problem(node, words):
    wait_until(lambda: words in status_of(node).get("problem", ""), f"{node.id} to say {words!r}")


def seconds_to_commit(node, event):
    """Calls event(), and then publishes at the node until a later publish is committed."""
    with node.client() as client:
        start = time.monotonic()
        event()
        waiting = []
        while time.monotonic() < start + TIMEOUT:
            waiting.append(client.request("publish", domain=DOMAIN, topic="probe", data=""))
            time.sleep(0.01)
            for id in list(waiting):
                with contextlib.suppress(TimeoutError):
                    if client.reply(id, timeout=0).get("state") == "committed":
                        return time.monotonic() - start
                    waiting.remove(id)
    raise TimeoutError(f"nothing was committed at {node.id} in {TIMEOUT:g} s")


class Publisher:
    """Publishes 0, 1, 2 and so on at one node, from a thread, for as long as its `with` lasts.

    `accepted` counts the numbers that were answered ok, and `committed` those that said so.
    """

    TOPIC = "numbers"
    IN_FLIGHT = 20

    def __init__(self, node):
        self.accepted = 0
        self.committed = 0
        self._client = node.client()
        self._stop = threading.Event()
        self._failure = None
        self._thread = threading.Thread(target=self._run, daemon=True)

    def wait_for_commits(self, count=100):
        goal = self.committed + count
        wait_until(lambda: self._failure or self.committed >= goal, f"{count} more commits")

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()
        if self._failure:
            raise self._failure

    def _run(self):
        fields = {"op": "publish", "domain": DOMAIN, "topic": self.TOPIC}
        try:
            while not self._stop.wait(0.005):
                numbers = range(self.accepted, self.accepted + self.IN_FLIGHT)
                replies = self._client.call_all({**fields, "data": str(n)} for n in numbers)
                self.accepted += len(replies)
                self.committed += sum(reply["state"] == "committed" for reply in replies)
        except (BlasterError, OSError) as error:
            self._failure = error


def subscribe_to_numbers(node):
    return node.subscriber(domain=DOMAIN, topic=Publisher.TOPIC)


def check_numbers(subscriber, count):
    """The subscriber gets each of a Publisher's numbers once, in order, and in one log."""
    messages = subscriber.take(count, "message")
    assert [int(message["data"]) for message in messages] == list(range(count))
    assert len({message["log"] for message in messages}) == 1
    assert all(a["seq"] < b["seq"] for a, b in itertools.pairwise(messages))
    assert subscriber.drain() == []
    return messages
