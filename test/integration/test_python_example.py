"""demo/python, which speaks the plain protocol."""

import subprocess
import sys

from support import ROOT


def test_the_python_example_passes_a_message_and_works_its_jobs_best_first(node):
    command = [sys.executable, str(ROOT / "demo/python/example.py"), node.url]
    output = subprocess.run(command, capture_output=True, text=True, timeout=60, check=True)

    assert output.stdout.splitlines() == [
        "message on rugby/final: We win",
        "job of priority 9: winning-try.mp4",
        "job of priority 0: highlights.mp4",
    ]
    stats = node.post("stats", queue="clips").json
    assert (stats["ready"], stats["leased"]) == (0, 0)
