"""The project's own lints, on small trees that break their rules and that keep them."""

import subprocess
import sys
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).resolve().parents[2] / "scripts"


def complaints(script: str, root: Path, files: dict[str, str]) -> str:
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    command = [sys.executable, str(SCRIPTS / script), *files]
    result = subprocess.run(command, cwd=root, capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stderr) == (1 if result.stdout else 0, "")
    return result.stdout


def reader_in(namespace: str) -> str:
    opening = f"namespace {namespace}".strip()
    return f"{opening} {{\nclass Reader {{\n  struct Entry {{}};\n}};\n}}  // {opening}\n"


@pytest.mark.parametrize(
    "second, namespace, refused",
    [
        ("broker/store/b.hpp", "one", True),
        ("broker/store/b.hpp", "two", True),
        ("broker/store/b.cpp", "", True),
        ("client/b.hpp", "one", True),
        ("client/b.hpp", "two", False),
        ("client/b.cpp", "", False),
    ],
)
def test_a_types_name_is_its_own_in_its_namespace_and_in_the_broker(
    tmp_path: Path, second: str, namespace: str, refused: bool
) -> None:
    files = {"broker/log/a.hpp": reader_in("one"), second: reader_in(namespace)}
    found = complaints("class_names.py", tmp_path, files).splitlines()
    expected = f"Reader is defined at broker/log/a.hpp:2 and {second}:2; rename one"
    assert [line.removeprefix("::one::") for line in found] == ([expected] if refused else [])


def including(headers: dict[str, str]) -> dict[str, str]:
    return {source: f"#include {header}\n" for source, header in headers.items()}


def test_includes_that_point_down_pass(tmp_path: Path) -> None:
    files = {
        "broker/gateway/a.cpp": '"broker/gateway/http/b.hpp"',
        "broker/gateway/http/b.hpp": '"broker/gateway/peer/c.hpp"',
        "broker/gateway/peer/c.hpp": '"broker/net/d.hpp"',
        "broker/net/d.hpp": "<boost/asio/post.hpp>",
        "broker/domain/e.cpp": "<openssl/evp.h>",
        "config/f.hpp": '"client/wire/g.hpp"',
        "client/h.cpp": '"config/f.hpp"',
        "client/i.cpp": '"client/detail/j.hpp"',
        "client/detail/j.hpp": '"client/k.hpp"',
    }
    assert complaints("includes.py", tmp_path, including(files)) == ""


@pytest.mark.parametrize(
    "source, header, cause",
    [
        ("broker/log/a.hpp", '"broker/domain/queues/b.hpp"', "broker/domain lies above broker/log"),
        ("client/wire/a.hpp", '"config/b.hpp"', "config lies above client/wire"),
        ("broker/node/a.cpp", '"client/b.hpp"', "client lies above broker/node"),
        ("broker/log/a.hpp", '"../domain/b.hpp"', "from the repository's root"),
        ("broker/unlisted/a.hpp", "<string>", "add its folder to LAYERS"),
        ("broker/base/a.cpp", "<boost/asio.hpp>", "must do no I/O"),
        ("broker/link/a.cpp", "<boost/beast/http.hpp>", "must do no I/O"),
        ("broker/domain/queues/a.cpp", "<sqlite3.h>", "must do no I/O"),
        ("broker/core/a.cpp", "<openssl/ssl.h>", "must do no I/O"),
    ],
)
def test_an_include_against_the_layers_is_refused(
    tmp_path: Path, source: str, header: str, cause: str
) -> None:
    found = complaints("includes.py", tmp_path, including({source: header}))
    assert found.startswith(source) and cause in found


@pytest.mark.parametrize(
    "steps",
    [
        {"broker/gateway": "broker/gateway/http", "broker/gateway/http": "broker/gateway"},
        {"config/a": "config/b", "config/b": "config/c", "config/c": "config/a"},
        {"client/a/x": "client/b", "client/b": "client/a/y"},
    ],
)
def test_a_cycle_between_folders_is_shown_step_by_step(
    tmp_path: Path, steps: dict[str, str]
) -> None:
    files = {f"{source}/a.cpp": f'"{target}/a.hpp"' for source, target in steps.items()}
    shown = complaints("includes.py", tmp_path, including(files)).splitlines()[1:]
    assert sorted(shown) == [f"  {a}/a.cpp:1 includes {b}/a.hpp" for a, b in steps.items()]
