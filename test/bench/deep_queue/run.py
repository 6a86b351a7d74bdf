"""Measures a deep queue on a real node: memory, recovery after kill -9, and pull-and-done."""

import argparse
import signal
import subprocess
import sys
import time
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2] / "integration"))
from support import BIN, Cluster, Node  # noqa: E402

SHORT_DEPTH = 10_000
WARM_UP_JOBS = 300_000  # Enough to fill the caches of fixed size.
BATCHES = (1, 64)
MOST_BYTES_PER_JOB = 24
MOST_RECOVERY_SECONDS = 5
LEAST_RATIO = 0.5


def load(node: Node, *arguments: object) -> float:
    command = [BIN / "deep_queue_load", node.url, *arguments]
    return float(subprocess.check_output([str(word) for word in command]))


def ready(node: Node) -> int:
    return int(node.post("stats", queue="deep").json["ready"])


def short_rate(node: Node, jobs: int, batch: int) -> float:
    """Only the draining is timed, as it is at depth."""
    rounds = max(1, jobs // SHORT_DEPTH)
    seconds = 0.0
    for _ in range(rounds):
        load(node, "fill", SHORT_DEPTH)
        seconds += load(node, "drain", SHORT_DEPTH, batch)
    return rounds * SHORT_DEPTH / seconds


def report(what: str, figure: str, target: str, met: bool) -> bool:
    print(f"{what:<44}{figure:<54}{target:<16}{'met' if met else 'MISSED'}", flush=True)
    return met


def report_rate(what: str, rate: float, usual: float) -> bool:
    figure = f"{rate:,.0f} jobs/s against {usual:,.0f} when short: {rate / usual:.2f}"
    return report(what, figure, f"at least {LEAST_RATIO}", rate / usual >= LEAST_RATIO)


def measure_memory(node: Node, depth: int) -> bool:
    load(node, "fill", WARM_UP_JOBS)
    before = node.rss()
    rest = depth - WARM_UP_JOBS
    rate = rest / load(node, "fill", rest)
    each = (node.rss() - before) / rest
    print(f"Filled at {rate:,.0f} jobs/s", flush=True)
    figure = f"{each:.1f} bytes ({node.rss() / 2**20:,.0f} MiB in all)"
    return report(
        "Memory per waiting job",
        figure,
        f"at most {MOST_BYTES_PER_JOB}",
        each <= MOST_BYTES_PER_JOB,
    )


def measure_recovery(node: Node, what: str) -> bool:
    depth = ready(node)
    start = time.monotonic()
    node.restart()
    if ready(node) != depth:
        sys.exit(f"{depth} jobs waited before the kill, and {ready(node)} after it")
    seconds = time.monotonic() - start
    figure = f"{seconds:.2f} s ({node.rss() / 2**20:,.0f} MiB in all)"
    return report(
        what, figure, f"at most {MOST_RECOVERY_SECONDS} s", seconds <= MOST_RECOVERY_SECONDS
    )


def measure_rate(deep: Node, short: Node, jobs: int, batch: int) -> bool:
    usual = short_rate(short, min(jobs, 20 * SHORT_DEPTH), batch)
    rate = jobs / load(deep, "drain", jobs, batch)
    return report_rate(f"Pull and done, {batch} to a request", rate, usual)


def measure_middle(deep: Node, short: Node, depth: int) -> bool:
    """In priority order, all blocks of jobs are half finished at about the same time."""
    batch, stretch = BATCHES[-1], depth // 20
    usual = short_rate(short, min(depth // 10, 20 * SHORT_DEPTH), batch)
    rate = min(stretch / load(deep, "drain", stretch, batch) for _ in range(10))
    return report_rate("The slowest twentieth, from 20 to 70% done", rate, usual)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--depth", type=int, default=10_000_000, help="default 10 million jobs")
    parser.add_argument("--dir", help="for the stores, which take some 200 bytes a job")
    options = parser.parse_args()
    if options.depth < 2 * WARM_UP_JOBS:
        parser.error(f"--depth must be at least {2 * WARM_UP_JOBS}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with Cluster.temporary(options.dir) as cluster:
        deep, short = cluster.start("deep"), cluster.start("short")
        print(f"{options.depth:,} jobs of 128 bytes, random 32-bit priorities, 256 in flight")
        met = [
            measure_memory(deep, options.depth),
            measure_recovery(deep, "Serving again after kill -9"),
            *(measure_rate(deep, short, options.depth // 10, batch) for batch in BATCHES),
            measure_recovery(deep, "The same, with a fifth of the jobs done"),
            measure_middle(deep, short, options.depth),
        ]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
