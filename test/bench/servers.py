"""The brokers that are compared, each started afresh in a Cluster of the tests' support.

Blaster runs with its default settings. The peers get the settings that make them fastest.
"""

import contextlib
import socket
import sys
from dataclasses import dataclass, field
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "integration"))
from support import Certificates, Cluster, Process, Proxy  # noqa: E402
from support import clusternode, free_port, groups, http, master  # noqa: E402
from support import server_program, wait_until  # noqa: E402

__all__ = ["Cluster"]

DOMAIN = "BENCH"


@dataclass
class Server:
    process: Process
    options: dict[str, object] = field(default_factory=dict)  # How the load generator reaches it.
    link: Proxy | None = None  # Counts the bytes between two nodes.


def _wait_for_port(port: int) -> None:
    def accepts() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    wait_until(accepts, f"a server on port {port}")


def _subscribed_at_both(pair: Server) -> Server:
    pair.options["witness_port"] = pair.options.pop("receiver_port")
    return pair


def blaster(cluster: Cluster, protocol: str = "json", tls: bool = False) -> Server:
    certificates = Certificates(cluster.folder / "tls") if tls else None
    node = cluster.start(tls=certificates)
    port = node.socket_port if protocol == "socket" else node.port
    ca = certificates.ca if certificates else ""
    return Server(node, {"protocol": protocol, "port": port, "ca": ca})


def blaster_pair(cluster: Cluster, counted: bool = False, dirty: bool = False) -> Server:
    """Publishers are at the slave, and subscribers at the master."""
    link = cluster.proxy("heron") if counted else None
    rule = master(DOMAIN, dirtyRead=dirty)
    heron = cluster.start("heron", cluster.clusternode("heron", rule))
    frodo = cluster.start("frodo", clusternode("heron", link.url if link else heron.url, rule))
    frodo.wait_for_link(heron)
    ports = {"port": frodo.port, "receiver_port": heron.port}
    return Server(frodo, {"protocol": "json", "domain": DOMAIN, **ports}, link)


def blaster_dirty(cluster: Cluster) -> Server:
    """Publisher and subscriber are at the slave, and a second subscriber at the master."""
    return _subscribed_at_both(blaster_pair(cluster, dirty=True))


def blaster_group(cluster: Cluster) -> Server:
    leader = groups.Group(cluster, groups.Etcd(cluster).url).start()
    return Server(leader, {"protocol": "json", "domain": groups.DOMAIN, "port": leader.port})


def nats(cluster: Cluster, more: str = "", tls: bool = False) -> Server:
    port, tcp_port = free_port(), free_port()
    security, ca = "no_tls: true", ""
    if tls:
        files = Certificates(cluster.folder / "tls")
        security, ca = f'tls {{ cert_file: "{files.cert}", key_file: "{files.key}" }}', files.ca
    config = cluster.folder / f"nats-{port}.conf"
    config.write_text(
        f"server_name: n{port}\nlisten: 127.0.0.1:{tcp_port}\nmax_pending: 1GB\n"
        f'websocket {{ listen: "127.0.0.1:{port}", compression: false, {security} }}\n{more}\n'
    )
    process = cluster.spawn(server_program("nats-server"), "-c", config)
    process.wait_for_log("Server is ready")
    return Server(process, {"protocol": "nats", "port": port, "tcp_port": tcp_port, "ca": ca})


def nats_leaf(cluster: Cluster, counted: bool = False) -> Server:
    port = free_port()
    hub = nats(cluster, f'leafnodes {{ listen: "127.0.0.1:{port}", no_advertise: true }}')
    link = cluster.proxy(port) if counted else None
    url = f"nats://127.0.0.1:{link.port if link else port}"
    leaf = nats(cluster, f'leafnodes {{ remotes: [{{ url: "{url}" }}] }}')
    hub.process.wait_for_log("Leafnode connection created")
    return Server(leaf.process, leaf.options | {"receiver_port": hub.options["port"]}, link)


def nats_leaf_local(cluster: Cluster) -> Server:
    """Publisher and subscriber are at the leaf, and a second subscriber at the hub."""
    return _subscribed_at_both(nats_leaf(cluster))


def jetstream(cluster: Cluster, more: str = "") -> Server:
    store = cluster.folder / f"jetstream-{free_port()}"
    return nats(cluster, f'jetstream {{ store_dir: "{store}" }}\n{more}')


def jetstream_group(cluster: Cluster) -> Server:
    ports = {free_port(): free_port() for _ in range(3)}  # For routes, and for monitoring.
    routes = ", ".join(f'"nats://127.0.0.1:{port}"' for port in ports)
    servers = [
        jetstream(
            cluster,
            f'cluster {{ name: c, listen: "127.0.0.1:{port}", routes: [{routes}] }}\n'
            f"http: 127.0.0.1:{monitor}",
        )
        for port, monitor in ports.items()
    ]

    def knows_all(monitor: int) -> bool:
        with contextlib.suppress(KeyError):
            peers = http(f"http://127.0.0.1:{monitor}/jsz").json["meta_cluster"]["replicas"]
            return len([peer for peer in peers if peer["current"]]) == len(ports) - 1
        return False

    wait_until(lambda: any(map(knows_all, ports.values())), "JetStream to elect a leader")
    return Server(servers[0].process, servers[0].options | {"replicas": len(ports)})


def mosquitto(cluster: Cluster, more: str = "") -> Server:
    port = free_port()
    config = cluster.folder / f"mosquitto-{port}.conf"
    config.write_text(
        f"listener {port} 127.0.0.1\nallow_anonymous true\nset_tcp_nodelay true\n"
        f"max_queued_messages 0\nsys_interval 0\nlog_type error\nlog_type notice\n{more}\n"
    )
    process = cluster.spawn(server_program("mosquitto"), "-c", config)
    _wait_for_port(port)
    return Server(process, {"protocol": "mqtt", "port": port})


def mosquitto_websocket(cluster: Cluster) -> Server:
    port = free_port()
    listener = f"listener {port} 127.0.0.1\nprotocol websockets\nsocket_domain ipv4"
    server = mosquitto(cluster, f"max_inflight_messages 0\n{listener}")
    _wait_for_port(port)
    return Server(server.process, {"protocol": "mqtt-ws", "port": port})


def mosquitto_bridge(cluster: Cluster) -> Server:
    hub = mosquitto(cluster)
    link = cluster.proxy(hub.options["port"])
    edge = mosquitto(cluster, f"connection hub\naddress 127.0.0.1:{link.port}\ntopic # out 0")
    hub.process.wait_for_log("New bridge connected")
    return Server(edge.process, edge.options | {"receiver_port": hub.options["port"]}, link)


def beanstalkd(cluster: Cluster) -> Server:
    """With -f0 it syncs every write, as Blaster does."""
    port = free_port()
    flags = ["-l", "127.0.0.1", "-p", port, "-b", cluster.folder, "-f0"]
    process = cluster.spawn(server_program("beanstalkd"), *flags)
    _wait_for_port(port)
    return Server(process, {"protocol": "beanstalk", "port": port})


def redis(cluster: Cluster) -> Server:
    """With `appendfsync always` it syncs every write, as Blaster does."""
    port = free_port()
    flags = ["--bind", "127.0.0.1", "--port", port, "--dir", cluster.folder, "--save", ""]
    syncing = ["--appendonly", "yes", "--appendfsync", "always"]
    process = cluster.spawn(server_program("redis-server"), *flags, *syncing)
    process.wait_for_log("Ready to accept connections")
    return Server(process, {"protocol": "redis", "port": port})
