"""Runs the commands of requirements/security.md."""

import contextlib
import os
import re
import signal
import subprocess

from support import BIN, ROOT, free_port


def test_the_manual_leads_from_nothing_to_two_secured_nodes(tmp_path):
    page = (ROOT / "requirements/security.md").read_text()
    script = "".join(re.findall(r"^```bash\n(.*?)^```", page, re.MULTILINE | re.DOTALL))
    for port in ("7601", "7602"):
        script = script.replace(f":{port}", f":{free_port()}")
    output = tmp_path / "output"
    with output.open("w") as file:
        shell = subprocess.Popen(
            ["bash", "-e", "-c", script],
            cwd=tmp_path,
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
            os.killpg(shell.pid, signal.SIGKILL)  # The nodes are in the shell's process group.
    assert re.search(
        r"We win\n.*may not write.*\nrefused\n$", output.read_text()
    ), output.read_text()
