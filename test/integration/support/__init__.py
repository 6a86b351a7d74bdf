"""Real nodes, clients and faulty networks for tests. The fixtures are in test/conftest.py."""

from .certificates import Certificates
from .client import BlasterError, Client, Closed
from .network import Proxy, free_port
from .nodes import Cluster, Node, clusternode, master
from .programs import BIN, ROOT, Process, blaster, blasterd, run, server_program
from .waiting import TIMEOUT, wait_until
from .web import basic, http

__all__ = [
    "BIN",
    "ROOT",
    "TIMEOUT",
    "BlasterError",
    "Certificates",
    "Client",
    "Closed",
    "Cluster",
    "Node",
    "Process",
    "Proxy",
    "basic",
    "blaster",
    "blasterd",
    "clusternode",
    "free_port",
    "http",
    "master",
    "run",
    "server_program",
    "wait_until",
]
