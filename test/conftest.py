"""Fixtures for the integration and browser tests. BLASTER_BIN names the programs' folder."""

import os
import signal
from pathlib import Path

import pytest

from support import Certificates, Cluster


def pytest_configure():
    # SIGTERM then unwinds like Ctrl-C, so that fixtures end the processes that they started.
    signal.signal(signal.SIGTERM, signal.default_int_handler)


@pytest.fixture
def cluster(tmp_path):
    with Cluster(tmp_path) as started:
        yield started
        started.print_logs()  # Shown only if the test failed.


@pytest.fixture
def node(cluster):
    """One running node, "heron", with default settings."""
    return cluster.start()


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    return Certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="session")
def reference():
    """A folder with xmlBlaster's sample files and a conformance runner."""
    if not os.environ.get("XMLBLASTER_REFERENCE"):
        pytest.skip("XMLBLASTER_REFERENCE names no folder of xmlBlaster's reference material")
    return Path(os.environ["XMLBLASTER_REFERENCE"]).resolve()
