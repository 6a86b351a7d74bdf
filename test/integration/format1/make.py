"""Writes stores.tar.xz. In test/integration, with the programs of commit 4462327:

    BLASTER_BIN=/path/to/their/bin python3 -m format1.make
"""

import base64
import json
import shutil
import tarfile
from typing import Any

from socket_client import PERSISTENT, STAYS, key, login, to, xpath
from support import Cluster, Node, clusternode, master, wait_until
from support.groups import Etcd, status_of

from . import (
    ARCHIVE,
    FORWARDED,
    GROUP_RECORD,
    HUB_SETTINGS,
    Json,
    add_group,
    hub_topology,
    read_log,
    survey,
)

DAY = 86_400_000
EVERY_BYTE = base64.b64encode(bytes(range(256))).decode()


def write_topics(node: Node) -> Json:
    client = node.client("ann")

    def publish(topic: str, **fields: Any) -> Any:
        return client.call("publish", domain="NEWS", topic=topic, **fields)

    def describe(folder: str) -> None:
        publish(f"{folder}/score", data="0:0", meta="<team name='blue'/>", priority=9)
        publish(f"{folder}/score", data='{"say":"1:0\\n"}', contentType="application/json")
        publish(f"{folder}/score", data="2:0 ⚽", headers={"by": "ann", "half": "2"})
        publish(f"{folder}/binary", data64=EVERY_BYTE, priority=0)
        publish(f"{folder}/empty", data="")
        publish(f"{folder}/lasting", data="for ages", ttl=36_500 * DAY)
        publish(f"{folder}/large", data="".join(f"{n % 97:>100}" for n in range(1000)))
        publish(f"{folder}/passing", data="no value", retain=False)
        publish(f"{folder}/gone", data="soon erased")
        client.call("erase", domain="NEWS", topic=f"{folder}/gone")

    describe("trimmed")
    publish("ticker", data="its key outlives this value", meta="<team name='blue'/>")
    for number in range(400):
        last = publish("ticker", data=str(number))
    describe("logged")
    deduped = publish("once", data="first", dedupe="news-1")

    orders = [client.call("publish", domain="ORDERS", topic="o", data="before")]
    client.call("subscribe", sub="d", domain="ORDERS", durable="audit", initial=False)
    for number in range(100):
        orders.append(client.call("publish", domain="ORDERS", topic="o", data=str(number)))
    client.call("ack", sub="d", log=orders[10]["log"], seq=orders[10]["seq"])
    client.call("unsubscribe", sub="d")
    return {"position": {"log": last["log"], "seq": last["seq"] - 5}, "deduped": deduped}


def write_work(node: Node) -> Json:
    client = node.client("ann")
    jobs = {"domain": "JOBS", "queue": "encode"}

    def lease(data: str, **fields: Any) -> Any:
        client.call("enqueue", **jobs, data=data, **fields)
        return node.post("pull", **jobs, lease=3000 * DAY).json["jobs"][0]

    client.call("configure", **jobs, maxAttempts=7)
    client.call("done", receipt=lease("done")["receipt"])
    client.call("fail", receipt=lease("dead", maxAttempts=1)["receipt"], reason="no codec")
    leased = lease("leased")
    client.call("fail", receipt=lease("failed once")["receipt"], delay=0)
    client.call("cancel", **jobs, job=client.call("enqueue", **jobs, data="cancelled")["job"])
    client.call("enqueue", **jobs, data="delayed", delay=3000 * DAY)
    client.call("enqueue", **jobs, data64=EVERY_BYTE, priority=9, headers={"a": "b"})
    client.call("enqueue", **jobs, data="large" * 20_000, contentType="text/plain", ttl=3000 * DAY)
    deduped = client.call("enqueue", **jobs, data="once", dedupe="job-1")["job"]

    client.call("buckets", domain="JOBS", queue="shards", count=3, period=3000 * DAY)
    client.call(
        "done", receipt=client.call("pull", domain="JOBS", queue="shards")["jobs"][0]["receipt"]
    )
    elected = node.post("elect", domain="JOBS", name="boss", candidate="ann", lease=3000 * DAY).json
    client.call("send", domain="JOBS", to="client/bea", topic="greeting", data="hello")

    users = {"domain": "JOBS", "registry": "users"}
    client.call("register", **users, set="Active", ids=["ann", "bea", "joe"])
    client.call("unregister", **users, ids=["joe"])
    for id, joined, weight in (("ann", "2025-11", 80.25), ("bea", "2026-02", 61)):
        client.call("register", **users, set="Joined", ids=[id], value=joined)
        client.call("register", **users, set="Weight", ids=[id], value=weight)
    return {"leased": leased, "dedupedJob": deduped, "elected": elected}


def write_domains(node: Node) -> Json:
    facts = write_topics(node) | write_work(node)
    return facts | {"survey": survey(node), "log": read_log(node, "NEWS", **facts["position"])}


def write_session(node: Node) -> Json:
    """More updates wait than the session's queue holds, so some are only in the log."""
    options = {"qos": PERSISTENT, "session": "timeout='0'", "queue": "maxEntries='5'"}
    joe = login(node, "joe/1", callback=STAYS, **options)
    subscriptions = [joe.subscribe("a", PERSISTENT), joe.subscribe(xpath("//b"), PERSISTENT)]
    joe.leave()
    sue = login(node, "sue")
    sue.publish("c", "direct", PERSISTENT + to("joe/1"))
    properties = "<clientProperty name='colour'>red</clientProperty>"
    sue.publish(key("b", "<b/>"), "by key", PERSISTENT + properties)
    for number in range(12):
        sue.publish("a", str(number), PERSISTENT)
    sue.publish("t", "for eve", PERSISTENT + to("eve", wait=True))
    return {"secret": joe.secret, "subscriptions": subscriptions}


def write_outbox(cluster: Cluster, hub: Node) -> Node:
    """The hub has the first half of what waits, as if the edge had died before it heard so."""
    line = cluster.proxy("heron")
    edge = cluster.add("frodo", clusternode("heron", line.url, master("FIELD")))

    def queue(readings: list[str], name: str) -> None:
        line.cut()
        client = edge.start().client("ann")
        writes = [
            {"op": "publish", "topic": "t", "data": it, "headers": {"n": it}} for it in readings
        ]
        writes.insert(3, {"op": "send", "to": "client/bea", "topic": "note", "data": name})
        writes.insert(6, {"op": "enqueue", "queue": "q", "data": name, "priority": 3})
        replies = client.call_all({"domain": "FIELD", **write} for write in writes)
        assert {reply["state"] for reply in replies} == {"queued"}
        edge.stop()

    queue(FORWARDED[:10], "first")
    unconfirmed = shutil.copytree(edge.store, cluster.folder / "unconfirmed")
    line.heal()
    edge.start()
    wait_until(lambda: edge.wait_for_link(hub).get("queued", 0) == 0, "the outbox to empty")
    edge.wipe()
    shutil.copytree(unconfirmed, edge.store)
    queue(FORWARDED[10:], "second")
    return edge


def write_group(cluster: Cluster) -> Json:
    """One member lacks the last entries, and all end by kill -9."""
    etcd = Etcd(cluster)
    group = add_group(cluster, etcd)
    leader = group.start()
    behind = group.others(leader)[0]
    leader.client().call("publish", domain="NEWS", topic="founded", data="by all")
    behind.kill()
    wait_until(lambda: behind.id not in status_of(leader)["inSync"], "the member to be left behind")
    facts = write_domains(leader)
    etcd.process.pause()
    for member in group.nodes:
        member.kill()
    etcd.process.resume()
    record = etcd.control("get", "--print-value-only", GROUP_RECORD)
    return facts | {"record": record.rstrip("\n"), "behind": behind.id}


def anonymous(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
    entry.uid = entry.gid = entry.mtime = 0
    entry.uname = entry.gname = ""
    return None if entry.name.endswith("ballast") else entry


def main() -> None:
    with Cluster.temporary() as cluster:
        hub = cluster.start("heron", hub_topology(cluster), HUB_SETTINGS)
        write_outbox(cluster, hub)
        session = write_session(hub)
        hub.stop()  # What came before is in blaster.db, and the rest only in blaster.db-wal.
        facts = {"hub": write_domains(hub.start()), "session": session}
        hub.blaster("backup", cluster.folder / "heron.backup")
        hub.kill()
        facts["group"] = write_group(cluster)
        (cluster.folder / "facts.json").write_text(json.dumps(facts, indent=1))
        with tarfile.open(ARCHIVE, "w:xz", preset=9) as archive:
            for node in cluster.nodes.values():
                archive.add(node.store, node.id, filter=anonymous)
            for name in ("heron.backup", "facts.json"):
                archive.add(cluster.folder / name, name, filter=anonymous)


if __name__ == "__main__":
    main()
