"""Starts two nodes, and runs the scripts beside this file against them."""

import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parents[1] / "test/integration"))
from support import BIN, master  # noqa: E402
from support.demos import demo_cluster  # noqa: E402

SCRIPTS = {
    "video.sh": "Video encoding: the most urgent film first, and a worker that dies mid-job",
    "shop.sh": "A shop: each order's steps in turn, a result, and schedules",
    "buckets.sh": "A bucket analyser: each bucket once per iteration, to one worker at a time",
    "users.sh": "A registry: the active users who joined in 2026 or later",
}


def main() -> None:
    environment = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    with demo_cluster() as cluster:
        topology = cluster.clusternode("heron", master("JOBS")) + cluster.clusternode("frodo")
        heron, frodo = cluster.start("heron", topology), cluster.start("frodo", topology)
        frodo.wait_for_link(heron)
        print("joe works at heron, the master of JOBS, and ann at frodo.")
        for script, title in SCRIPTS.items():
            print(f"\n{title} (demo/jobs/{script})", flush=True)
            subprocess.run([HERE / script, heron.url, frodo.url], env=environment, check=True)


if __name__ == "__main__":
    main()
