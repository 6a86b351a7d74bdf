"""The README and the manual say what is true."""

import os
import re
import shutil
import socket
import ssl
import sys
from pathlib import Path

import pytest

from pages import blocks, run_in_one_shell
from socket_client import SocketClient, key, texts
from support import BIN, ROOT, TIMEOUT, run, server_program

MANUAL = ROOT / "requirements"
PAGES = [ROOT / "README.md", *sorted(MANUAL.glob("*.md"))]
# test_python_package.py follows the guide to jobs.
GUIDES = [MANUAL / name for name in ("fleet.md", "guide-browser.md", "guide-moving.md")]
PORTS = r"761\d|7607|8883"


def examples(page):
    return blocks(page, "sh")


def follow(guide, folder):
    """Its commands must succeed, and print what it says they print."""
    tools = [BIN, Path(sys.executable).parent, Path(server_program("nginx")).parent]
    path = os.pathsep.join([*map(str, tools), os.environ["PATH"]])
    output = run_in_one_shell(examples(guide), folder, PORTS, {"PATH": path})
    promised = "".join(blocks(guide, "text")).splitlines()
    assert (
        promised and [line for line in output.splitlines() if line in promised] == promised
    ), output


@pytest.mark.parametrize("guide", GUIDES, ids=lambda page: page.name)
def test_a_guide_leads_from_nothing_to_a_system_that_refuses_strangers(guide, tmp_path):
    follow(guide, tmp_path)


def test_the_guide_to_moving_serves_xmlblasters_properties_and_clients(cluster, tmp_path):
    settings = Path(shutil.copy(ROOT / "xmlBlaster.properties", tmp_path / "plant.properties"))
    follow(MANUAL / "guide-moving.md", tmp_path)
    node = cluster.spawn("env", "-C", tmp_path, BIN / "blasterd", "-propertyFile", settings)
    node.wait_for_log("is ready")
    port = re.findall(r"^plugin/socket/port=(\d+)", settings.read_text(), re.MULTILINE)[-1]
    tls = ssl.create_default_context(cafile=tmp_path / "node.pem")
    connection = socket.create_connection(("127.0.0.1", int(port)), TIMEOUT)
    office = SocketClient(None, tls=tls, connection=connection).connect("office", "office-secret")
    assert texts(office.get(key("devices/boiler/temperature"))) == ["72"]


@pytest.mark.parametrize(
    "page", [it for it in PAGES if examples(it) and it not in GUIDES], ids=lambda page: page.name
)
def test_a_pages_shell_examples_run(page, node, tmp_path):
    (tmp_path / "build").mkdir()
    (tmp_path / "build/bin").symlink_to(BIN)
    run_in_one_shell(examples(page), tmp_path, PORTS, {"BLASTER_URL": node.url})


def test_the_readmes_make_targets_exist():
    targets = set(re.findall(r"\bmake ([a-z-]+)", (ROOT / "README.md").read_text()))
    assert {"run", "demo", "test"} <= targets
    run(["make", "--dry-run", *targets], cwd=ROOT)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_pages_and_tests_that_a_page_names_exist(page):
    text = page.read_text()
    links = re.findall(r"\]\((?!http)([^)#\s]+)[)#]", text)
    assert [link for link in links if not (page.parent / link).exists()] == []
    files = {path.name for path in (ROOT / "test").rglob("*.*")}
    named = re.findall(r"\b(test_\w+\.py|\w+_test\.cpp)\b", text)
    assert [name for name in named if name not in files] == []


def test_the_index_lists_every_page():
    index = (MANUAL / "README.md").read_text()
    assert [it.name for it in PAGES if it.name != "README.md" and f"({it.name})" not in index] == []
