"""Real blasterd processes, and the topology that joins them."""

import collections
import contextlib
import shutil
import signal
import tempfile
from http.client import HTTPException
from pathlib import Path
from xml.sax.saxutils import quoteattr

from .client import Client
from .network import Proxy, free_port
from .programs import BIN, Process, blaster
from .waiting import wait_until
from .web import http

_CRASHES = (-signal.SIGSEGV, -signal.SIGABRT, -signal.SIGBUS, -signal.SIGILL, -signal.SIGFPE)


def _text(value):
    return str(value).lower() if isinstance(value, bool) else str(value)


def master(*domains, **attributes):
    """A <master> rule, such as master("RUGBY", dirtyRead=True) or master("*", stratum=1)."""
    written = "".join(f" {name}={quoteattr(_text(value))}" for name, value in attributes.items())
    keys = "".join(f"<key queryType='DOMAIN' domain={quoteattr(name)}/>" for name in domains)
    return f"<master type='DomainToMaster'{written}>{keys}</master>"


def clusternode(id, url, *masters):
    """A node's line in a properties file. With None for `url`, the node is waited for."""
    connect = f"<connect><qos><address type='WEBSOCKET'>{url}</address></qos></connect>"
    inside = (connect if url else "") + "".join(masters)
    return f"cluster.node[{id}]=<clusternode id='{id}'>{inside}</clusternode>\n"


class Node(Process):
    """Keeps its ports and its store from one start to the next."""

    def __init__(
        self, id, folder, port, properties, settings, tls=None, env=None, rlimits=None, bin=BIN
    ):
        folder.mkdir()
        home = {"HOME": str(folder), "XDG_STATE_HOME": str(folder / "state")}
        super().__init__([], folder / f"{id}.log", home | (env or {}), rlimits)
        self.id = id
        self.bin = bin
        self.folder = folder
        self.port = port
        self.socket_port = free_port()
        self.store = folder / "store"
        self.tls = tls and tls.context()
        self.url = f"{'wss' if tls else 'ws'}://127.0.0.1:{port}"
        self.http_url = self.url.replace("ws", "http", 1)
        if isinstance(properties, Path):
            self.properties = properties
        else:
            self.properties = folder / f"{id}.properties"
            self.properties.write_text(properties)
        # Passed as flags at each start. None leaves a flag out.
        self.settings = {
            "cluster.node.id": id,
            "plugin/websocket/port": port,
            "plugin/socket/port": self.socket_port,
            "plugin/mqtt/port": 0,
            "store/dir": self.store,
            **(tls.settings() if tls else {}),
            **settings,
        }
        self._clients = []

    def start(self, wait=True):
        """Starts the process and, with `wait`, returns once /healthz answers."""
        self.command = [str(self.bin / "blasterd"), "-propertyFile", str(self.properties)]
        for key, value in self.settings.items():
            if value is not None:
                self.command += [f"-{key}", _text(value)]
        super().start()
        if wait:
            wait_until(self._serves, f"{self.id} to serve")
        return self

    def restart(self):
        """kill -9, then start."""
        self.kill()
        return self.start()

    def wipe(self):
        """kill -9, then delete the store."""
        self.kill()
        shutil.rmtree(self.store)

    def reload(self, properties=None):
        """SIGHUP, after replacing the properties file's text if one is given."""
        if properties is not None:
            self.properties.write_text(properties)
        self.signal(signal.SIGHUP)

    def client(self, user=None, password=None, **options):
        """A new connection, which has said hello if a user is given."""
        client = Client(self.url + "/ws", **({"ssl": self.tls} if self.tls else {}), **options)
        self._clients.append(client)
        if user is not None:
            client.call("hello", user=user, **({"password": password} if password else {}))
        return client

    def subscriber(self, **fields):
        """A new connection with the subscription "s"."""
        client = self.client()
        client.call("subscribe", sub="s", **fields)
        return client

    def http(self, path, body=None, **options):
        return http(self.http_url + path, body, tls=self.tls, **options)

    def post(self, op, /, login=None, **fields):
        """One op over HTTP. Returns the Response."""
        return self.http(f"/v1/{op}", fields, login=login)

    def status(self, login=None):
        return self.post("status", login=login).json

    def wait_for_link(self, other, state="up", login=None):
        """Waits until the link to a Node, or a node's id, is in `state`. Returns its status."""
        id = getattr(other, "id", other)

        def link():
            links = self.status(login)["links"]
            return next((it for it in links if (it["node"], it["state"]) == (id, state)), None)

        return wait_until(link, f"the link from {self.id} to {id} to be {state}")

    def blaster(self, *arguments, **options):
        """Runs the `blaster` command against this node."""
        return blaster("--url", self.url, *arguments, bin=self.bin, **options)

    def drop_clients(self):
        while self._clients:
            self._clients.pop().abort()

    def _serves(self):
        assert self.running, f"{self.id} ended with status {self.exit_status}:\n{self.log()}"
        try:
            return self.http("/healthz").status == 200
        except (OSError, HTTPException):
            return False


class Cluster:
    """Everything that one test starts. A node's port is known before the node exists:

    topology = cluster.clusternode("heron", master("RUGBY")) + cluster.clusternode("frodo")
    heron, frodo = cluster.start("heron", topology), cluster.start("frodo", topology)
    frodo.wait_for_link(heron)
    """

    def __init__(self, folder):
        self.folder = Path(folder)
        self.nodes = {}
        self._ports = collections.defaultdict(free_port)
        self._processes = []
        self._proxies = []

    @classmethod
    @contextlib.contextmanager
    def temporary(cls, parent=None):
        """One in a new folder, which goes with it."""
        with tempfile.TemporaryDirectory(prefix="blaster-", dir=parent) as folder:
            with cls(folder) as cluster:
                yield cluster

    def port(self, id):
        return self._ports[id]

    def url(self, id):
        return f"ws://127.0.0.1:{self.port(id)}"

    def clusternode(self, id, *masters):
        return clusternode(id, self.url(id), *masters)

    def add(self, id, properties="", settings=None, port=None, **options):
        """A node that has yet to start.

        `properties` is a file's text or its Path, and `settings` a dict of flags.
        Options: tls (Certificates), env, rlimits, bin (the programs' folder).
        """
        if port:
            self._ports[id] = port
        node = Node(id, self.folder / id, self.port(id), properties, settings or {}, **options)
        self.nodes[id] = node
        self._processes.append(node)
        return node

    def start(self, id="heron", properties="", settings=None, **options):
        return self.add(id, properties, settings, **options).start()

    def start_pair(self, *masters, settings=None):
        """Returns heron with these rules, its slave frodo, and the Proxy that links them."""
        heron = self.start("heron", self.clusternode("heron", *masters), settings)
        line = self.proxy("heron")
        frodo = self.start("frodo", clusternode("heron", line.url, *masters), settings)
        frodo.wait_for_link(heron)
        return heron, frodo, line

    def proxy(self, target):
        """A Proxy to a node's id or to a port. Give its url to clusternode() for the dialler."""
        self._proxies.append(Proxy(target if isinstance(target, int) else self.port(target)))
        return self._proxies[-1]

    def pids(self):
        return [process.pid for process in self._processes]

    def spawn(self, *command, **options):
        """Starts any other program as a Process. Options: env, rlimits."""
        log = self.folder / f"{Path(command[0]).name}-{len(self._processes)}.log"
        self._processes.append(Process(command, log, **options))
        return self._processes[-1].start()

    def close(self):
        """Ends it all. Fails if a node crashed, or if a sanitizer reported on any program."""
        crashed = [node for node in self.nodes.values() if node.exit_status in _CRASHES]
        for process in reversed(self._processes):
            process.kill()
        for node in self.nodes.values():
            node.drop_clients()
        for proxy in self._proxies:
            proxy.close()
        assert not crashed, f"{crashed[0].id} crashed:\n{crashed[0].log()}"
        for process in self._processes:
            report = process.sanitizer_report()
            assert not report, f"{process.log_path.name}:\n{report}"

    def print_logs(self):
        for path in (process.log_path for process in self._processes):
            if path.exists():
                print(f"--- {path.name}\n{path.read_text(errors='replace')[-4000:]}")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
