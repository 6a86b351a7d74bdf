"""Consumer groups and presence, on real processes."""

import pytest

from support import master, wait_until
from support.groups import DOMAIN, Etcd, Group

BILLING = {"domain": "NEWS", "topic": "orders/#", "group": "billing"}


@pytest.fixture
def pair(cluster):
    return cluster.start_pair(master("NEWS"), settings={"cluster/grace": "1s"})[:2]


def publish_orders(node, numbers, domain="NEWS"):
    node.client().call_all(
        {"op": "publish", "domain": domain, "topic": f"orders/{n % 10}", "data": str(n)}
        for n in numbers
    )


def numbers(events):
    return [int(event["data"]) for event in events]


def ack(member, event):
    member.call("ack", sub="s", log=event["log"], seq=event["seq"])


def test_members_at_two_nodes_share_the_messages_and_ordered_ones_the_topics(pair):
    plain = [node.subscriber(**BILLING) for node in pair]
    ordered = [node.subscriber(**BILLING | {"group": "other"}, ordered=True) for node in pair]
    publish_orders(pair[1], range(2000))
    for members in (plain, ordered):
        wait_until(lambda: sum(len(it.events) for it in members) == 2000, "all to arrive")
        first, second = (numbers(it.events) for it in members)
        assert sorted(first + second) == list(range(2000))
        assert first == sorted(first) and min(len(first), len(second)) > 800
    assert not {n % 10 for n in first} & {n % 10 for n in second}


def test_a_durable_group_outlives_its_members_and_a_kill_of_its_master(pair):
    heron, frodo = pair
    leaver = frodo.subscriber(**BILLING, durable="d")
    publish_orders(heron, range(10))
    ack(leaver, leaver.take(10)[3])
    leaver.abort()
    publish_orders(heron, range(10, 15))
    heron.restart()
    [listed] = heron.post("list", kind="groups", domain="NEWS").json["items"]
    assert (listed["name"], listed["durable"], listed["lag"]) == ("billing", True, 11)
    heir = frodo.subscriber(**BILLING, durable="d")
    assert numbers(heir.take(11, "message")) == list(range(4, 15))
    heron.client().call("unsubscribe", group="billing", domain="NEWS")
    assert heir.event("error")["code"] == "not_found"


def test_members_services_and_values_go_on_through_a_failover(cluster):
    replicas = Group(cluster, Etcd(cluster).url)
    leader = replicas.start()
    survivor, other = replicas.others(leader)
    member = survivor.subscriber(**BILLING | {"domain": DOMAIN}, durable="d")
    member.call(
        "publish", domain=DOMAIN, topic="online/a", data="", ephemeral=True, persistent=False
    )
    publish_orders(other, range(6), DOMAIN)
    ack(member, member.take(6)[3])
    leader.kill()
    publish_orders(other, range(6, 9), DOMAIN)
    wait_until(lambda: sum("data" in it for it in member.events) == 5, "the rest to arrive")
    assert numbers(it for it in member.drain() if "data" in it) == [4, 5, 6, 7, 8]

    asker = other.client()
    asked = asker.request("request", domain=DOMAIN, topic="orders/1", data="?")
    member.tell("reply", to=member.event("message")["replyTo"], data="!")
    assert asker.result(asked)["data"] == "!"
    wait_until(lambda: asker.call("get", domain=DOMAIN, topic="online/+")["messages"], "the value")


def test_presence_ends_with_the_connection_or_its_node(pair):
    heron, frodo = pair
    watcher = heron.subscriber(domain="NEWS", topic="online/+")
    ann, bob = frodo.client(), frodo.client()
    for client, name in ((ann, "ann"), (bob, "bob")):
        client.call("publish", domain="NEWS", topic=f"online/{name}", data="here", ephemeral=True)
    watcher.take(2, "message")
    ann.abort()
    assert watcher.event("erased")["topic"] == "online/ann"
    frodo.kill()
    assert watcher.event("erased")["topic"] == "online/bob"
    assert heron.post("publish", topic="t", data="", ephemeral=True).status == 400
