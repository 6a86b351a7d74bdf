"""Stores of format 1, as commit 4462327 wrote them, and how to ask a node what it holds.

`stores.tar.xz` has a folder for each node, a backup, and in `facts.json` the answers that the
programs of that commit gave. `make.py` wrote it.
"""

from pathlib import Path
from typing import Any

from support import Cluster, Node, master
from support.groups import Etcd, Group

Json = dict[str, Any]

ARCHIVE = Path(__file__).with_name("stores.tar.xz")
LOG_MESSAGES = 40
HUB_SETTINGS = {"log/maxMessages": LOG_MESSAGES}
GROUP_RECORD = "/blaster/groups/shire"  # Its key in etcd.
FORWARDED = [f"reading {number}" for number in range(20)]


def hub_topology(cluster: Cluster) -> str:
    return str(cluster.clusternode("heron", master("NEWS", "ORDERS", "JOBS", "FIELD")))


def add_group(cluster: Cluster, etcd: Etcd) -> Group:
    members, domains = ("merry", "pippin", "sam"), ("NEWS", "ORDERS", "JOBS")
    return Group(cluster, etcd.url, members, HUB_SETTINGS, name="shire", domains=domains)


def read_log(node: Node, domain: str, log: str, seq: int) -> list[Json]:
    """The events of a subscription that starts behind `seq`, up to the log's last entry."""
    with node.client() as client:
        head = next(it["seq"] for it in node.status()["domains"] if it["domain"] == domain)
        after = [{"log": log, "seq": seq}]
        client.call("subscribe", sub="s", domain=domain, after=after, progress=True)
        events: list[Json] = []
        while not events or events[-1]["op"] == "gap" or events[-1]["seq"] < head:
            events.append(client.event())
        return [event for event in events if event["op"] != "progress"]


def survey(node: Node) -> Json:
    """What a master shows of its values, jobs and registries. Asking changes nothing."""
    with node.client("ann") as client:

        def ask(op: str, result: str, **fields: Any) -> Any:
            return client.call(op, **fields)[result]

        jobs = {"domain": "JOBS", "queue": "encode"}
        users = {"domain": "JOBS", "registry": "users"}
        return {
            "values": ask("get", "messages", domain="NEWS", topic="#", history=10),
            "blue": ask("get", "messages", domain="NEWS", xpath="//team[@name='blue']"),
            "orders": ask("get", "messages", domain="ORDERS", topic="#"),
            "ready": ask("peek", "jobs", **jobs, state="ready"),
            "delayed": ask("peek", "jobs", **jobs, state="delayed"),
            "dead": ask("peek", "jobs", **jobs, state="dead"),
            "maxAttempts": ask("configure", "maxAttempts", **jobs),
            "active": ask("query", "ids", **users, where="Active"),
            "late": ask("query", "ids", **users, where={"set": "Joined", "from": "2026"}),
            "heavy": ask("query", "ids", **users, where={"set": "Weight", "from": 70.5}),
        }
