"""The Python package, installed outside the checkout, runs what the manual shows."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from pages import blocks, run_in_one_shell
from support import ROOT, run

GUIDE = ROOT / "requirements/guide-jobs.md"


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
    examples = [". venv/bin/activate\n", *blocks(GUIDE, "bash")[1:]]
    output = run_in_one_shell(examples, installed, ports="3490")
    for text in (*blocks(GUIDE, "text")[0].splitlines(), "removed: 1", "Europe/Berlin"):
        assert text in output


def test_the_readmes_example_runs_and_the_package_says_that_it_is_typed(installed, node):
    [example] = blocks(ROOT / "client/python/README.md", "python")
    program = example.replace("ws://127.0.0.1:3412", node.url)
    assert run([installed / "venv/bin/python", "-c", program]).stdout == "scores/final We win\n"
    assert list(installed.glob("venv/**/blaster_client/py.typed"))


def test_the_manuals_first_example_turns_messages_into_jobs(installed, node):
    example = blocks(ROOT / "requirements/python-client.md", "python")[0]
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
