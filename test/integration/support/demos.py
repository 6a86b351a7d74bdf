"""For the programs in demo/, which start their nodes as tests do."""

import contextlib
import signal
import sys
import tempfile

from .nodes import Cluster


@contextlib.contextmanager
def demo_cluster():
    """Its nodes and their files go when the program ends, even by a signal."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda caught, _: sys.exit(128 + caught))
    with tempfile.TemporaryDirectory(prefix="blaster-demo-") as folder, Cluster(folder) as cluster:
        yield cluster
