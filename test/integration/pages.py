"""Runs the examples in a page of the manual."""

import collections
import contextlib
import os
import re
import signal
import subprocess

from support import BIN, free_port


def blocks(page, language):
    """The text of each of the page's examples in that language."""
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def run_in_one_shell(examples, folder, ports, env=None):
    """Returns their output, and ends the nodes that they have started. All must succeed.

    What matches the pattern `ports` is replaced by a free port.
    """
    free = collections.defaultdict(free_port)
    script = re.sub(rf"\b(?:{ports})\b", lambda port: str(free[port[0]]), "".join(examples))
    output = folder / "output"
    with output.open("w") as file:
        shell = subprocess.Popen(
            ["bash", "-euo", "pipefail", "-c", script],
            cwd=folder,
            env=os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"} | (env or {}),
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
    return output.read_text()
