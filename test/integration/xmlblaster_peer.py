"""A scripted xmlBlaster node: the server's side of SOCKET, which a test plays call by call."""

import collections
import itertools
import select
import socket
import time
from xml.etree import ElementTree

from socket_client import Message, Plain, SocketClient, key, unit
from support import TIMEOUT, free_port, master

NEWS = key("t", domain="NEWS")
WELCOME = "<session sessionId='given by the peer'/>"


def socket_node(id, port, *masters, inside=""):
    """A <clusternode> line. With no `port`, the address is empty."""
    url = f"socket://127.0.0.1:{port}" if port else ""
    address = f"<connect><qos><address type='SOCKET'>{url}{inside}</address></qos></connect>"
    return f"cluster.node[{id}]=<clusternode id='{id}'>{address}{''.join(masters)}</clusternode>\n"


class PeerConnection(SocketClient):
    """Makes calls as a client does, and takes the other end's too, as through a tunnel."""

    def __init__(self, node, codec=Plain, connection=None):
        super().__init__(node, codec, connection=connection)
        self._calls = collections.deque()
        self._nanos = itertools.count(10**18)

    def expect(self, method):
        """The other end's next call, which must be of that method unless that is None."""
        deadline = time.monotonic() + TIMEOUT
        while not self._calls:
            assert time.monotonic() < deadline, f"no {method} came"
            self.read()
        frame = self._calls.popleft()
        assert method in (None, frame.method)
        return Message(frame.units[0], frame)

    def reply(self, call, body=b""):
        self.send(self.frame(call.frame.method, body, call.frame.id, "R"))

    def refuse(self, call, code):
        self.send(self.frame(call.frame.method, f"{code}\0no\0" "0\0".encode(), call.frame.id, "E"))

    def serve(self, method, body=b""):
        call = self.expect(method)
        self.reply(call, body)
        return call

    def expect_publishes(self):
        """All the messages of the next call."""
        frame = self.expect("publish").frame
        return [Message(parts, frame) for parts in frame.units]

    def serve_publishes(self):
        messages = self.expect_publishes()
        self.reply(messages[0], unit() * len(messages))
        return messages

    def serve_history(self, published):
        """Answers a `get` with those messages of the other end's, which keep their routes."""
        routes = (ElementTree.tostring(it.qos.find("route"), "unicode") for it in published)
        self.serve("get", b"".join(self.message(published[0].oid, "", it) for it in routes))

    def has_result(self, id):
        return id in self._replies

    def welcome_node(self, resumed=False):
        return self.serve("connect", unit(WELCOME + "<reconnected/>" * resumed))

    def serve_subscription(self, values=b""):
        """Takes a subscribe, and the get of its initial values. Returns the first."""
        call = self.expect("subscribe")
        self.reply(call, unit(f"<subscribe id='{call.subscription}'/>"))
        self.serve("get", values)
        return call

    def message(self, oid, content, qos=""):
        qos += (
            f"<sender>/node/old/client/ann/-1</sender><rcvTimestamp nanos='{next(self._nanos)}'/>"
        )
        return unit(qos, key(oid, domain="NEWS"), content)

    def update(self, subscription, oid, content, qos=""):
        """Returns the call's id, for result()."""
        qos += f"<subscribe id='{subscription}'/>"
        return self.request("update", self.message(oid, content, qos))

    def _handle(self, frame):
        if frame.type == "I" and frame.method not in ("ping", "update"):
            self._calls.append(frame)
        else:
            super()._handle(frame)


class XmlBlasterPeer:
    def __init__(self):
        self.port = free_port()
        self._listener = socket.create_server(("127.0.0.1", self.port))
        self._listener.settimeout(TIMEOUT)

    def accept(self, codec=Plain):
        """The next connection that speaks SOCKET. As xmlBlaster does, it hangs up on HTTP."""
        for _ in range(10):
            connection, _ = self._listener.accept()
            connection.settimeout(TIMEOUT)
            if connection.recv(1, socket.MSG_PEEK) not in (b"G", b""):
                return PeerConnection(None, codec, connection)
            connection.close()
        raise AssertionError("the node never tried SOCKET")

    def drop_waiting(self):
        """Hangs up on the connections that have not been accepted, such as a dead node's."""
        while select.select([self._listener], [], [], 0)[0]:
            self._listener.accept()[0].close()

    def close(self):
        self._listener.close()


def start_slave(cluster, peer, inside="", settings=None, **rule):
    """Returns frodo, a slave of `old`, and old's end of the connection."""
    topology = socket_node("old", peer.port, master("NEWS", **rule), inside=inside)
    frodo = cluster.start("frodo", topology, settings)
    old = peer.accept()
    old.login = old.welcome_node()
    frodo.wait_for_link("old")
    return frodo, old


def subscribe(client, old, topic=NEWS, values=b"", qos=""):
    """Subscribes at the slave. Returns the call that its master gets for it."""
    call = client.request("subscribe", unit(qos, topic))
    forwarded = old.serve_subscription(values)
    client.result(call)
    return forwarded
