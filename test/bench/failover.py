"""How soon a group of three commits again after losing its leader, and that load alone does not
change the leader. Default settings; exits with 1 if a target is missed."""

import argparse
import json
import multiprocessing
import signal
import statistics
import sys
import time
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "integration"))
import socket_client  # type: ignore[import]  # noqa: E402
from support import Client, Cluster, groups  # noqa: E402

MEDIAN_SECONDS = 1.0
WORST_SECONDS = 2.0
IN_FLIGHT = 256


def measure_failovers(group: groups.Group, number: signal.Signals, rounds: int) -> bool:
    times = []
    for _ in range(rounds):
        leader = group.start()
        entry = group.others(leader)[0]

        def strike() -> None:
            leader.signal(number)
            time.sleep(0.01)  # No publish may slip in before the signal has taken effect.

        with groups.Publisher(entry) as publisher:
            publisher.wait_for_commits()
            times.append(groups.seconds_to_commit(entry, strike))
        leader.kill()
    median, worst = statistics.median(times), max(times)
    print(
        f"{number.name} to the next commit: median {median:.3f} s, worst {worst:.3f} s of {rounds}"
    )
    return bool(median <= MEDIAN_SECONDS and worst <= WORST_SECONDS)


def measure_large_failover(group: groups.Group, topics: int) -> bool:
    """The domain has plain topics, topics with keys, and one of an xmlBlaster client."""
    leader = group.start()
    legacy = socket_client.key("legacy", "<a/>", domain=groups.DOMAIN)
    socket_client.login(leader).publish(legacy, qos=socket_client.PERSISTENT)
    with leader.client() as client:
        fields = {"op": "publish", "domain": groups.DOMAIN, "data": "x", "persistent": True}
        for start in range(0, topics, 1000):
            key = {"meta": "<a/>"} if start % 2000 == 0 else {}
            lines = (json.dumps({**fields, "topic": f"t/{start + n}", **key}) for n in range(1000))
            client.send_raw("\n".join(lines))
            if start % 20_000 == 0:
                client.call("publish", domain=groups.DOMAIN, topic="last", data="")
    leader = group.settled()
    seconds = groups.seconds_to_commit(group.others(leader)[0], leader.kill)
    print(f"SIGKILL to the next commit, with {topics:,} topics: {seconds:.3f} s")
    return bool(seconds <= WORST_SECONDS)


def work(url: str, seconds: float) -> int:
    """Enqueues, pulls and finishes jobs as fast as it can. Returns how many it finished."""
    queue = {"domain": groups.DOMAIN, "queue": "load"}
    enqueue = json.dumps({"op": "enqueue", **queue, "data": "x" * 128})
    finished, end = 0, time.monotonic() + seconds
    with Client(url + "/ws") as client:
        while time.monotonic() < end:
            client.send_raw("\n".join([enqueue] * IN_FLIGHT))
            if jobs := client.call("pull", **queue, max=IN_FLIGHT)["jobs"]:
                client.call("done", receipts=[job["receipt"] for job in jobs])
                finished += len(jobs)
        if client.events:
            raise RuntimeError(f"an enqueue failed: {client.events[0]}")
    return finished


def measure_load(group: groups.Group, seconds: float) -> bool:
    term = groups.status_of(group.start())["term"]
    loads = [(node.url, seconds) for node in group.nodes] * 2
    with multiprocessing.get_context("spawn").Pool(len(loads)) as pool:
        finished = sum(pool.starmap(work, loads))
    failovers = groups.status_of(group.leader())["term"] - term
    print(f"{seconds:g} s of full load: {failovers} failovers, {finished / seconds:,.0f} jobs/s")
    return bool(failovers == 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=20, help="of each failure (default 20)")
    parser.add_argument("--seconds", type=float, default=60, help="of load (default 60)")
    parser.add_argument("--topics", type=int, default=1_000_000, help="in the last failover")
    options = parser.parse_args()
    if options.rounds < 1 or options.seconds <= 0:
        parser.error("--rounds and --seconds must be above 0")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with Cluster.temporary() as cluster:
        group = groups.Group(cluster, groups.Etcd(cluster).url)
        # A stopped process closes no link, like a machine that has lost power.
        met = [
            measure_failovers(group, signal.SIGKILL, options.rounds),
            measure_failovers(group, signal.SIGSTOP, options.rounds),
            measure_load(group, options.seconds),
            measure_large_failover(group, options.topics),
        ]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
