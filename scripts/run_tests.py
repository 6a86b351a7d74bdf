"""Runs the test suites against a build folder, and ends with their total."""

import argparse
import os
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parents[1]
SUITES = ["ctest", "pytest", "js", "browser"]
OUTCOMES = ["passed", "failed", "skipped"]


def run_with_report(command: list[str], report: Path) -> tuple[int, Counter[str]]:
    """For a runner that writes a JUnit report."""
    report.unlink(missing_ok=True)
    status = subprocess.call(command, cwd=ROOT)
    counts: Counter[str] = Counter()
    for case in ElementTree.parse(report).iter("testcase") if report.exists() else ():
        tags = {child.tag for child in case}
        if tags & {"failure", "error"}:
            counts["failed"] += 1
        else:
            counts["skipped" if "skipped" in tags else "passed"] += 1
    return status, counts


def run_npm(script: str) -> tuple[int, Counter[str]]:
    """Node.js ends with lines such as "# pass 12"."""
    names = {"pass": "passed", "fail": "failed", "cancelled": "failed", "skipped": "skipped"}
    command = ["npm", "--prefix", "client/js", "run", "--silent", script]
    counts: Counter[str] = Counter()
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as npm:
        for line in npm.stdout or ():
            print(line, end="", flush=True)
            match line.split():
                case [_, name, count] if name in names and count.isdigit():
                    counts[names[name]] += int(count)
    return npm.returncode, counts


def run_suite(suite: str, build: Path) -> Counter[str]:
    report = build / f"{suite}.xml"
    if suite == "ctest":
        options = ["--output-on-failure", "--timeout", "900", f"-j{os.cpu_count()}"]
        command = ["ctest", "--test-dir", str(build), "--output-junit", str(report), *options]
        status, counts = run_with_report(command, report)
    elif suite == "pytest":
        command = [sys.executable, "-m", "pytest", "--durations=5", f"--junitxml={report}"]
        command += ["-n", "3", "--dist", "loadfile"]  # Most of their time is spent waiting.
        status, counts = run_with_report(command, report)
    else:
        status, counts = run_npm("test" if suite == "js" else "test:browser")
    # A runner that broke down, or found nothing to run, has failed whatever it counted.
    if status != 0 or not counts["passed"]:
        counts["failed"] = max(counts["failed"], 1)
    return counts


def summary(counts: Counter[str]) -> str:
    return ", ".join(f"{counts[outcome]} {outcome}" for outcome in OUTCOMES)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("suites", nargs="*", default=SUITES, help=" ".join(SUITES))
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"there is no suite {unknown.pop()}; choose from {' '.join(SUITES)}")
    build = arguments.build.resolve()
    os.environ["BLASTER_BIN"] = str(build / "bin")

    total: Counter[str] = Counter()
    lines = []
    for suite in arguments.suites:
        print(f"== {suite}", flush=True)
        start = time.monotonic()
        counts = run_suite(suite, build)
        lines.append(f"{suite:8} {summary(counts)} in {time.monotonic() - start:.0f} s")
        total += counts
    print("", *lines, f"Total: {summary(total)}", sep="\n")
    return 1 if total["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
