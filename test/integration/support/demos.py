"""For the programs in demo/, which start their nodes as tests do."""

import contextlib
import signal
import sys

from .nodes import Cluster


@contextlib.contextmanager
def demo_cluster():
    """Its nodes and their files go when the program ends, even by a signal."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda caught, _: sys.exit(128 + caught))
    with Cluster.temporary() as cluster:
        yield cluster
