"""Runs the commands of requirements/security.md."""

import re

from pages import blocks, run_in_one_shell
from support import ROOT


def test_the_manual_leads_from_nothing_to_two_secured_nodes(tmp_path):
    examples = blocks(ROOT / "requirements/security.md", "bash")
    output = run_in_one_shell(examples, tmp_path, ports="760[12]")
    assert re.search(r"We win\n.*may not write.*\nrefused\n$", output), output
