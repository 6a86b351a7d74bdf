"""Stores that are put back from a plain copy, twins, and what an operator sees of the trouble."""

import shutil

from support import clusternode, http, master, wait_until
from support.groups import DOMAIN, Etcd, Group, status_of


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
    topology = cluster.clusternode("heron", master("NEWS"))
    heron, frodo = cluster.start("heron", topology), cluster.start("frodo", topology)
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
    topology = cluster.clusternode("heron", master("NEWS"))
    heron, frodo = cluster.start("heron", topology), cluster.start("frodo", topology)
    frodo.wait_for_link(heron)
    twin = cluster.start("twin", topology, {"cluster.node.id": "frodo"})
    for node in (heron, twin):
        node.wait_for_log("two nodes have the id frodo")
    assert "two nodes" in heron.wait_for_link(frodo)["problem"]
    assert publish(frodo, "NEWS", "first")["state"] == "committed"
    assert publish(twin, "NEWS", "second")["state"] == "queued"


def test_backlogs_and_edges_that_went_down_are_in_the_metrics(cluster):
    heron = cluster.start("heron")
    frodo = cluster.start("frodo", clusternode("heron", heron.url, master("NEWS")))
    heron.wait_for_link(frodo)
    frodo.kill()
    heron.wait_for_link(frodo, "down")
    heron.client().call("send", to="/node/frdoo/client/joe", topic="t", data="")
    lines = heron.http("/metrics").text.splitlines()
    assert 'blaster_link_up{node="frodo"} 0' in lines
    assert 'blaster_outbox_queued{domain="__node/frdoo",via="frdoo"} 1' in lines


def test_a_full_etcd_is_named_while_the_group_still_serves(cluster):
    etcd = Etcd(cluster)
    leader = Group(cluster, etcd.url).start()
    member = http(etcd.url + "/v3/maintenance/status", {}).json["header"]["member_id"]
    alarm = {"action": "ACTIVATE", "alarm": "NOSPACE", "memberID": member}
    assert http(etcd.url + "/v3/maintenance/alarm", alarm).status == 200
    wait_until(lambda: "space" in status_of(leader).get("problem", ""), "etcd's error")
    assert publish(leader, DOMAIN, "still")["state"] == "committed"
    etcd.control("alarm", "disarm")
    wait_until(lambda: "problem" not in status_of(leader), "the problem to end")
