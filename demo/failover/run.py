"""Starts etcd and a group of three, and kills the leader while messages flow."""

import contextlib
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parents[1] / "test/integration"))
sys.path.append(str(HERE.parents[1] / "client/python"))
from blaster_client import blocking  # noqa: E402
from support import Cluster, Node, groups, wait_until  # noqa: E402
from support.demos import demo_cluster  # noqa: E402

MEMBERS = ("heron", "frodo", "bilbo")
TOPIC = "numbers"


class Counter(contextlib.AbstractContextManager["Counter"]):
    """Publishes 0, 1, 2 and so on at one node, from a thread."""

    def __init__(self, node: Node) -> None:
        self.committed = 0
        self._client = blocking.connect(node.url)
        self._stopping = threading.Event()
        self._thread = ThreadPoolExecutor(1)

    def start(self) -> None:
        self._counting = self._thread.submit(self._count)

    def wait_for_commits(self) -> None:
        goal = self.committed + 1000
        wait_until(lambda: self.committed >= goal or self._counting.done(), "more commits")

    def stop(self) -> int:
        """Returns how many were published."""
        self._stopping.set()
        return self._counting.result()

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._client.close()

    def _count(self) -> int:
        client, count = self._client, 0
        while not self._stopping.wait(0.005):
            answers = [
                client.start(client.publish, domain=groups.DOMAIN, topic=TOPIC, data=str(number))
                for number in range(count, count + 20)
            ]
            self.committed += sum(answer.result().state == "committed" for answer in answers)
            count += len(answers)
        return count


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
    with blocking.connect(far.url) as subscriber, Counter(entry) as publisher:
        numbers = subscriber.subscribe(domain=groups.DOMAIN, topic=TOPIC)
        publisher.start()
        publisher.wait_for_commits()
        print(
            f"\nAfter {publisher.committed:,} commits: kill -9 {leader.id}, and delete its store."
        )
        pause = groups.seconds_to_commit(entry, leader.wipe)
        print(f"  The next commit came {pause:.2f} s later.")
        show_group(entry, 2)
        publisher.wait_for_commits()

        print(f"\n{leader.id} starts again, empty, and is sent a snapshot.")
        leader.start()
        show_group(entry, 3)
        publisher.wait_for_commits()

        count = publisher.stop()
        for number in range(count):
            if not (event := numbers.next(timeout=30_000)) or event.text != str(number):
                sys.exit(f"In place of message {number} came {event}.")
    print(f"\nThe subscriber got all {count:,} messages, each once and in order.")


if __name__ == "__main__":
    with demo_cluster() as cluster:
        show(cluster)
