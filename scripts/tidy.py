"""Runs clang-tidy over a build's translation units, but for those that passed as they now are."""

import argparse
import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PASSED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "blaster-tidy"
TIDY = ["clang-tidy", "--quiet", f"--config-file={ROOT}/.clang-tidy", "--extra-arg=-Wno-error"]

Unit = dict[str, str]  # An entry of compile_commands.json.


def command(unit: Unit) -> list[str]:
    """The compiler's command, without its output and the option that only g++ knows."""
    words = shlex.split(unit["command"])
    del words[words.index("-o") : words.index("-o") + 2]
    return [word for word in words if not word.startswith("-mstringop-strategy=")]


def fingerprint(unit: Unit) -> str:
    """Covers the checker, its settings, the flags and the project's text, wherever checked out."""
    flags = command(unit)
    rule = subprocess.check_output([*flags, "-MM"], cwd=unit["directory"], text=True)
    paths = shlex.split(rule.replace("\\\n", " "))[1:] + [str(ROOT / ".clang-tidy")]
    texts = [Path(unit["directory"], path).read_text() for path in paths]
    version = subprocess.check_output(["clang-tidy", "--version"], text=True)
    whole = "\0".join([version, *TIDY, *flags, *texts]).replace(str(ROOT), "")
    return hashlib.sha256(whole.encode()).hexdigest()


def passes(unit: Unit) -> bool:
    mark = PASSED / fingerprint(unit)
    if mark.exists():
        return True
    flags = [word for word in command(unit)[1:] if word != unit["file"]]
    result = subprocess.run(
        [*TIDY, unit["file"], "--", *flags], cwd=unit["directory"], capture_output=True, text=True
    )
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
        return False
    mark.touch()
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a configured build folder")
    parser.add_argument("only", nargs="?", default="", help="a part of the units' paths")
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()

    listed = json.loads((arguments.build / "compile_commands.json").read_text())
    units = [unit for unit in listed if arguments.only in unit["file"]]
    PASSED.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(arguments.jobs) as pool:
        results = list(pool.map(passes, units))
    print(f"{sum(results)} of {len(results)} translation units are clean")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
