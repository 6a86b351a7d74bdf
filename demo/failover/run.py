"""Starts etcd and a group of three, and kills the leader while messages flow."""

import signal
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parents[1] / "test/integration"))
from support import Cluster, Node, wait_until  # noqa: E402
from support import groups  # noqa: E402

MEMBERS = ("heron", "frodo", "bilbo")


def show_group(node: Node, in_sync: int) -> str:
    """Waits for a leader with so many members in sync, and returns its id."""

    def settled() -> object:
        status = groups.status_of(node)
        return status.get("leader") and len(status["inSync"]) == in_sync and status

    status = wait_until(settled, f"{in_sync} members in sync")
    print(f"  term {status['term']}: {status['leader']} leads; in sync:", *status["inSync"])
    return str(status["leader"])


def show(cluster: Cluster) -> None:
    etcd = groups.Etcd(cluster)
    print(f"Started etcd at {etcd.url}")
    settings = {f"{id}.port": cluster.port(id) for id in MEMBERS} | {"cluster/etcd": etcd.url}
    for id in MEMBERS:
        print(f"Started {id} at {cluster.start(id, HERE / 'group.properties', settings).url}")
    leader = cluster.nodes[show_group(cluster.nodes[MEMBERS[0]], 3)]
    entry, far = (node for node in cluster.nodes.values() if node is not leader)

    print(f"\nA publisher at {entry.id} counts upwards, and a subscriber listens at {far.id}.")
    subscriber = groups.subscribe_to_numbers(far)
    with groups.Publisher(entry) as publisher:
        publisher.wait_for_commits(1000)
        print(
            f"\nAfter {publisher.committed:,} commits: kill -9 {leader.id}, and delete its store."
        )
        pause = groups.seconds_to_commit(entry, leader.wipe)
        print(f"  The next commit came {pause:.2f} s later.")
        show_group(entry, 2)
        publisher.wait_for_commits(1000)

        print(f"\n{leader.id} starts again, empty, and is sent a snapshot.")
        leader.start()
        show_group(entry, 3)
        publisher.wait_for_commits(1000)

    messages = groups.check_numbers(subscriber, publisher.accepted)
    print(f"\nThe subscriber got all {len(messages):,} messages, each once and in order.")


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda caught, _: sys.exit(128 + caught))
    with tempfile.TemporaryDirectory(prefix="blaster-demo-") as folder, Cluster(folder) as cluster:
        show(cluster)


if __name__ == "__main__":
    main()
