"""Starts two nodes, and runs the scripts beside this file against them."""

import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parents[1] / "test/integration"))
from support import BIN, Cluster, master  # noqa: E402

SCRIPTS = {
    "video.sh": "Video encoding: the most urgent film first, and a worker that dies mid-job",
    "shop.sh": "A shop: each order's steps in turn, a result, and schedules",
    "buckets.sh": "A bucket analyser: each bucket once per iteration, to one worker at a time",
    "users.sh": "A registry: the active users who joined in 2026 or later",
}


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda caught, _: sys.exit(128 + caught))
    environment = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    with tempfile.TemporaryDirectory(prefix="blaster-demo-") as folder, Cluster(folder) as cluster:
        topology = cluster.clusternode("heron", master("JOBS")) + cluster.clusternode("frodo")
        heron, frodo = cluster.start("heron", topology), cluster.start("frodo", topology)
        frodo.wait_for_link(heron)
        print("joe works at heron, the master of JOBS, and ann at frodo.")
        for script, title in SCRIPTS.items():
            print(f"\n{title} (demo/jobs/{script})", flush=True)
            subprocess.run([HERE / script, heron.url, frodo.url], env=environment, check=True)


if __name__ == "__main__":
    main()
