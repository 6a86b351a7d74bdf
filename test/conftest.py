"""Fixtures for the integration tests. BLASTER_BIN names the programs' folder."""

import os
import shutil
import signal
from pathlib import Path

import pytest

from support import Certificates, Cluster
from xmlblaster_peer import XmlBlasterPeer

FAILED = pytest.StashKey[bool]()


def pytest_configure():
    # SIGTERM then unwinds like Ctrl-C, so that fixtures end the processes that they started.
    signal.signal(signal.SIGTERM, signal.default_int_handler)


# Each node leaves 8 MiB or more, and each etcd over 100, which makes gigabytes in a run. So only
# failures keep their folders. From pytest 7.3 on, tmp_path_retention_policy does the same.
@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if report.failed:
        item.stash[FAILED] = True
    if report.when == "teardown" and FAILED not in item.stash and "tmp_path" in item.funcargs:
        shutil.rmtree(item.funcargs["tmp_path"], ignore_errors=True)


@pytest.fixture(scope="session", autouse=True)
def remove_shared_folders(request, tmp_path_factory):
    yield
    if not request.session.testsfailed:
        shutil.rmtree(tmp_path_factory.getbasetemp(), ignore_errors=True)


@pytest.fixture
def cluster(tmp_path):
    with Cluster(tmp_path) as started:
        yield started
        started.print_logs()  # Shown only if the test failed.


@pytest.fixture(scope="module")
def module_cluster(request, tmp_path_factory):
    """For nodes that a file's tests share."""
    with Cluster(tmp_path_factory.mktemp(request.path.stem)) as started:
        yield started


@pytest.fixture
def node(cluster):
    """One running node, "heron", with default settings."""
    return cluster.start()


@pytest.fixture
def peer():
    """The listening port of a scripted xmlBlaster node."""
    peer = XmlBlasterPeer()
    yield peer
    peer.close()


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    return Certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="session")
def reference():
    """A folder with xmlBlaster's sample files and a conformance runner."""
    if not os.environ.get("XMLBLASTER_REFERENCE"):
        pytest.skip("XMLBLASTER_REFERENCE names no folder of xmlBlaster's reference material")
    return Path(os.environ["XMLBLASTER_REFERENCE"]).resolve()
