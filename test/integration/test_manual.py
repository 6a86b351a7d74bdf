"""The README and the manual say what is true."""

import collections
import contextlib
import os
import re
import signal
import subprocess

import pytest

from support import BIN, ROOT, free_port, run

PAGES = [ROOT / "README.md", *sorted((ROOT / "requirements").glob("*.md"))]


def examples(page):
    return re.findall(r"^```sh\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", filter(examples, PAGES), ids=lambda page: page.name)
def test_a_pages_shell_examples_run(page, node, tmp_path):
    (tmp_path / "build").mkdir()
    (tmp_path / "build/bin").symlink_to(BIN)
    env = {"PATH": f"{BIN}:{os.environ['PATH']}", "BLASTER_URL": node.url}
    # One shell runs them all, since a guide goes on with the nodes that it has started.
    ports = collections.defaultdict(free_port)
    script = re.sub(r"\b761\d\b", lambda port: str(ports[port[0]]), "".join(examples(page)))
    output = tmp_path / "output"
    with output.open("w") as file:
        shell = subprocess.Popen(
            ["bash", "-euo", "pipefail", "-c", script],
            cwd=tmp_path,
            env=os.environ | env,
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=file,
            start_new_session=True,
        )
    try:
        assert shell.wait(90) == 0, output.read_text()
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)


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
    index = (ROOT / "requirements/README.md").read_text()
    assert [it.name for it in PAGES if it.name != "README.md" and f"({it.name})" not in index] == []
