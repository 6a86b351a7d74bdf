"""Measures Blaster beside NATS, Mosquitto and beanstalkd. Exits with 1 if a target is missed.

BLASTER_BIN names another folder of Blaster's programs. To profile one broker in one row:

    run.py mixed --only Blaster --rounds 1 --seconds 5 --perf perf.data
    perf report -i perf.data --comm blasterd
"""

import argparse
import resource
import signal
import statistics
import subprocess
import sys
from pathlib import Path

from browsers import BROWSER_ROWS
from bullmq import BULLMQ_ROW
from clients import CLIENT_ROWS
from rows import ROWS, Check, Row
from trials import Failed, Figures

# Benchmarks with programs of their own, at a size that keeps the whole run short.
SCRIPTS = {
    "deep-queue": ["deep_queue/run.py", "--depth", "1000000"],
    "failover": ["failover.py", "--rounds", "5", "--seconds", "10"],
    "crowds": ["crowds.py"],
    "thin-lines": ["thin_lines.py"],
}


def written(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:.4g}"


def judge(check: Check, runs: dict[str, list[Figures]]) -> bool:
    def median(label: str) -> float:
        return statistics.median(run[check.figure] for run in runs[label])

    value = median(check.subject)
    unit = "a second" if check.figure == "rate" else check.figure
    text = f"{check.subject}: {written(value)} {unit}"
    if check.base:
        value /= median(check.base)
        text = f"{text:<34}{value:6.2f} x {check.base}: {written(median(check.base))}"
    met, target = True, ""
    if check.least is not None:
        met, target = value >= check.least, f"at least {written(check.least)}"
    if check.most is not None:
        met, target = value <= check.most, f"at most {written(check.most)}"
    verdict = target and ("met" if met else "MISSED")
    print(f"  {text:<70}{target:<18}{verdict}".rstrip(), flush=True)
    return met


def measure(row: Row, options: argparse.Namespace) -> bool:
    """The brokers take turns, so that a slow spell of the machine hits them alike."""
    print(f"{row.name}: {row.title}", flush=True)
    shared = {"millis": round(options.seconds * 1000), **row.options, **dict(options.set)}
    trials = [trial for trial in row.trials if not options.only or trial.label in options.only]
    if not trials:
        print(f"  FAILED: --only takes {', '.join(trial.label for trial in row.trials)} here")
        return False
    runs: dict[str, list[Figures]] = {trial.label: [] for trial in trials}
    try:
        for _ in range(1 if row.steady else options.rounds):
            for trial in trials:
                runs[trial.label].append(trial.run(shared, options.dir, options.perf))
                if options.verbose:
                    print(f"    {trial.label}: {runs[trial.label][-1]}", flush=True)
    except Failed as failure:
        print(f"  FAILED: {failure}", flush=True)
        return False
    return all([judge(check, runs) for check in checks_within(row, set(runs))])


def checks_within(row: Row, labels: set[str]) -> list[Check]:
    """Where --only has left out one side of a ratio, the other side's figure stands alone."""
    checks = []
    for check in row.checks:
        sides = [label for label in (check.subject, check.base) if label]
        if labels.issuperset(sides):
            checks.append(check)
        else:
            checks += [Check(label, figure=check.figure) for label in sides if label in labels]
    return list(dict.fromkeys(checks))


def assignment(text: str) -> tuple[str, str]:
    name, value = text.split("=")
    return name, value


def run_script(name: str) -> bool:
    script, *arguments = SCRIPTS[name]
    print(f"{name}: {script} {' '.join(arguments)}", flush=True)
    return subprocess.call([sys.executable, str(Path(__file__).parent / script), *arguments]) == 0


def main() -> None:
    rows = {row.name: row for row in [*ROWS, *BROWSER_ROWS, *CLIENT_ROWS, BULLMQ_ROW]}
    names = [*rows, *SCRIPTS]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("rows", nargs="*", default=names, help="any of: " + ", ".join(names))
    parser.add_argument("--rounds", type=int, default=3, help="runs of each broker (default 3)")
    parser.add_argument("--seconds", type=float, default=1, help="of each run (default 1)")
    parser.add_argument("--dir", help="for the stores; on a real disk, or syncing costs nothing")
    parser.add_argument(
        "--only", action="append", metavar="LABEL", help="run just this broker, such as Blaster"
    )
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        type=assignment,
        metavar="NAME=VALUE",
        help="change an option of load/options.hpp",
    )
    parser.add_argument("--perf", metavar="FILE", help="record the last run's profile with perf")
    parser.add_argument("--verbose", action="store_true", help="print each run's figures")
    options = parser.parse_args()
    if unknown := [name for name in options.rows if name not in names]:
        parser.error(f"there is no row {unknown[0]}; choose from {', '.join(names)}")
    if options.rounds < 1 or options.seconds < 0.01:
        parser.error("--rounds must be at least 1, and --seconds at least 0.01")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))

    print(f"Medians of {options.rounds} runs of {options.seconds:g} s")
    print("Unless a row says otherwise: 128 bytes of JSON text, to 1,000 topics in random order")
    missed = [
        name
        for name in options.rows
        if not (measure(rows[name], options) if name in rows else run_script(name))
    ]
    print(f"Missed or failed: {', '.join(missed)}" if missed else "Every target is met.")
    sys.exit(1 if missed else 0)


if __name__ == "__main__":
    main()
