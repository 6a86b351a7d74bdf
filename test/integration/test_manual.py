"""The README and the manual say what is true."""

import re

import pytest

from pages import blocks, run_in_one_shell
from support import BIN, ROOT, run

PAGES = [ROOT / "README.md", *sorted((ROOT / "requirements").glob("*.md"))]


def examples(page):
    return blocks(page, "sh")


@pytest.mark.parametrize("page", filter(examples, PAGES), ids=lambda page: page.name)
def test_a_pages_shell_examples_run(page, node, tmp_path):
    (tmp_path / "build").mkdir()
    (tmp_path / "build/bin").symlink_to(BIN)
    run_in_one_shell(examples(page), tmp_path, ports=r"761\d", env={"BLASTER_URL": node.url})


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
