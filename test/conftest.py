"""Fixtures for the integration and browser tests. BLASTER_BIN names the programs' folder."""

import signal

import pytest

from support import ROOT, Certificates, Cluster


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
def shared():
    """The folder beside the checkout that holds xmlBlaster's reference material."""
    folder = ROOT.parent / "shared"
    if not (folder / "xmlblaster").is_dir():
        pytest.skip("xmlBlaster's reference material is not in ../shared")
    return folder
