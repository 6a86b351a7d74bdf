"""Stores that are put back from a plain copy, and twins."""

import shutil

from support import master
from support.groups import DOMAIN, Etcd, Group


def copy_store(node):
    node.kill()
    copy = shutil.copytree(node.store, f"{node.store}-copy")
    node.start()
    return copy


def put_back(node, copy):
    node.wipe()
    shutil.copytree(copy, node.store)


def publish(node, domain, data):
    return node.client().call("publish", domain=domain, topic="t", data=data)


def value(node, domain):
    return node.client().call("get", domain=domain, topic="t")["messages"][0]["data"]


def test_a_rolled_back_edge_is_heard(cluster):
    heron, frodo, _ = cluster.start_pair(master("NEWS"))
    copy = copy_store(frodo)
    frodo.wait_for_link(heron)
    publish(frodo, "NEWS", "before")
    put_back(frodo, copy)
    frodo.start().wait_for_link(heron)
    assert publish(frodo, "NEWS", "after")["state"] == "committed"
    assert value(heron, "NEWS") == "after"


def test_a_member_on_an_old_copy_does_not_lead_over_later_data(cluster):
    group = Group(cluster, Etcd(cluster).url)
    group.start()
    first = min(group.nodes, key=lambda node: node.id)  # Its turn to stand comes first.
    copy = copy_store(first)
    assert publish(group.settled(), DOMAIN, "later")["state"] == "committed"
    for node in group.nodes:
        node.kill()
    put_back(first, copy)
    leader = group.start()
    assert leader is not first
    assert value(leader, DOMAIN) == "later"


def test_the_second_edge_with_an_id_is_refused_and_told_why(cluster):
    heron, frodo, _ = cluster.start_pair(master("NEWS"))
    twin = cluster.start("twin", frodo.properties, {"cluster.node.id": "frodo"})
    for node in (heron, twin):
        node.wait_for_log("two nodes have the id frodo")
    assert "two nodes" in heron.wait_for_link(frodo)["problem"]
    assert publish(frodo, "NEWS", "first")["state"] == "committed"
    assert publish(twin, "NEWS", "second")["state"] == "queued"
