"""The Python package, installed outside the checkout, runs what the manual shows."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support import BIN, ROOT, free_port, run

GUIDE = (ROOT / "requirements/guide-jobs.md").read_text()


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page, re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The folder in which the guide's first step has run. pip uses only the system's packages."""
    sources, folder = tmp_path_factory.mktemp("sources"), tmp_path_factory.mktemp("shop")
    shutil.copytree(ROOT / "client/python", sources / "client/python")
    env = {
        "BLASTER": str(sources),
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "PIP_NO_INDEX": "1",
        "PIP_NO_BUILD_ISOLATION": "0",  # Which turns the isolation off.
    }
    run(["bash", "-e", "-c", blocks(GUIDE, "bash")[0]], env=env, cwd=folder, timeout=120)
    shutil.rmtree(sources)
    return folder


def test_the_guide_leads_from_nothing_to_secured_jobs(installed):
    script = "".join(blocks(GUIDE, "bash")[1:]).replace("3490", str(free_port()))
    output = installed / "output"
    with output.open("w") as file:
        shell = subprocess.Popen(
            ["bash", "-e", "-c", ". venv/bin/activate\n" + script],
            cwd=installed,
            env=os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"},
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
    for text in (*blocks(GUIDE, "text")[0].splitlines(), "removed: 1", "Europe/Berlin"):
        assert text in output.read_text()


def test_the_readmes_example_runs_and_the_package_says_that_it_is_typed(installed, node):
    [example] = blocks((ROOT / "client/python/README.md").read_text(), "python")
    program = example.replace("ws://127.0.0.1:3412", node.url)
    assert run([installed / "venv/bin/python", "-c", program]).stdout == "scores/final We win\n"
    assert list(installed.glob("venv/**/blaster_client/py.typed"))


def test_the_manuals_first_example_turns_messages_into_jobs(installed, node):
    example = blocks((ROOT / "requirements/python-client.md").read_text(), "python")[0]
    program = example.replace("ws://127.0.0.1:3412", node.url)
    client = node.client()
    client.call("publish", domain="NEWS", topic="t", data="hello")
    with subprocess.Popen([installed / "venv/bin/python", "-c", program]) as process:
        try:
            [job] = client.call("pull", domain="NEWS", queue="echo", wait=10_000)["jobs"]
        finally:
            process.kill()
    assert job["data"] == "hello"


def test_the_demo_passes_a_message_and_works_its_jobs_best_first(installed, node):
    output = run([installed / "venv/bin/python", ROOT / "demo/python/example.py", node.url])
    assert output.stdout.splitlines() == [
        "message on rugby/final: We win",
        "job of priority 9: winning-try.mp4",
        "job of priority 0: highlights.mp4",
        "the last is done: highlights.webm",
    ]
