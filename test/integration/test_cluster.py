"""Publishing and subscribing across real nodes."""

import pytest

from five_nodes import FIVE, LINKS, ROUTES
from support import BlasterError, master, wait_until


def publishes(domain, topic, payloads):
    return [{"op": "publish", "domain": domain, "topic": topic, "data": it} for it in payloads]


@pytest.fixture
def pair(cluster):
    return cluster.start_pair(master("NEWS"), master("RADAR", dirtyRead=True))


def test_xmlblasters_five_files_run_unchanged_and_route_as_they_do_there(cluster, reference):
    own = dict.fromkeys(("cluster.node.id", "plugin/websocket/port", "plugin/socket/port"))
    folder = reference / "samples/five-nodes"
    nodes = {
        id: cluster.start(id, folder / f"{id}.properties", own, port=7600 + FIVE.index(id))
        for id in reversed(FIVE)
    }
    for lower, upper in LINKS:
        nodes[lower].wait_for_link(upper)
    clients = {id: node.client() for id, node in nodes.items()}

    for row, (domain, content, route, receivers, _) in enumerate(ROUTES):
        route, topic = route.split(), f"row{row}"
        for client in clients.values():
            client.call("subscribe", sub=topic, domain=domain, topic=topic)
        reply = clients[route[0]].call("publish", domain=domain, topic=topic, data=content)
        assert reply["route"] == route
        early = route[-2] if domain == "RUGBY_NEWS" and len(route) > 1 else None
        for id in receivers.split():
            got = clients[id].event("message")
            dirty = id == early or (id, early) == ("bilbo", "frodo")
            assert (got["topic"], got.get("dirty", False)) == (topic, dirty)
            assert got["route"] == (route[:-1] if dirty else route)

    # A copy too many would come before these, which take the same links.
    for id, client in clients.items():
        for domain in ("SOCCER_NEWS", "STOCK_EXCHANGE"):
            client.call("publish", domain=domain, topic="end", data="x")
        assert client.drain() == [], id


def test_publish_anywhere_and_subscribe_anywhere_one_copy_each_in_order(cluster):
    top = cluster.clusternode("heron", master("NEWS"))
    bilbo = cluster.start("bilbo", cluster.clusternode("frodo", master("NEWS", stratum=1)))
    frodo, heron = cluster.start("frodo", top), cluster.start("heron", top)
    bilbo.wait_for_link(frodo)
    frodo.wait_for_link(heron)
    wait_until(lambda: bilbo.post("get", domain="NEWS").status == 200, "the way to the master")
    fans = [node.subscriber(domain="NEWS") for node in (heron, frodo, bilbo)]

    numbers = [str(number) for number in range(300)]
    publishers = {node.id: node.client() for node in (bilbo, frodo, heron)}
    sent = {id: it.request_all(publishes("NEWS", id, numbers)) for id, it in publishers.items()}
    for id, requests in sent.items():
        assert all(publishers[id].result(request) for request in requests)
    heron.post("publish", domain="NEWS", topic="end", data="")

    chain = ["bilbo", "frodo", "heron"]
    for fan in fans:
        got = fan.take(901, "message")
        assert [it["seq"] for it in got] == list(range(1, 902))
        for place, id in enumerate(chain):
            from_there = [it for it in got if it["topic"] == id]
            assert [it["data"] for it in from_there] == numbers
            assert all(it["route"] == chain[place:] for it in from_there)


def test_a_dirty_read_reaches_a_subscriber_beside_the_publisher_while_the_link_is_dead(pair):
    heron, frodo, line = pair
    beside, above = frodo.subscriber(domain="RADAR"), heron.subscriber(domain="RADAR")
    line.black_hole()
    frodo.client().tell("publish", domain="RADAR", topic="t", data="blip")
    dirty = beside.event("message")
    assert dirty["dirty"] and "seq" not in dirty
    assert above.drain() == []

    line.heal()
    assert above.event("message")["mid"] == dirty["mid"]
    heron.post("publish", domain="RADAR", topic="t", data="next")
    assert beside.event("message")["data"] == "next"


def test_with_dirty_reads_the_master_sends_back_under_a_tenth(pair):
    _, frodo, line = pair

    def bytes_back(domain):
        fan, publisher = frodo.subscriber(domain=domain), frodo.client()
        before = line.bytes_down
        for _ in range(200):
            publisher.call("publish", domain=domain, topic="t", data="x" * 128)
        fan.take(200, "message")
        return line.bytes_down - before

    assert bytes_back("RADAR") < bytes_back("NEWS") / 10


def test_fifty_subscribers_on_a_slave_cost_the_link_one_copy_and_none_once_they_leave(pair):
    heron, frodo, line = pair
    fans = [frodo.subscriber(domain="NEWS", topic="t") for _ in range(50)]
    publisher, payload = heron.client(), "x" * 10_000
    before = line.bytes_down
    publisher.call_all(publishes("NEWS", "t", [payload] * 10))
    for fan in fans:
        fan.take(10, "message")
    assert 100_000 < line.bytes_down - before < 101_000

    for fan in fans:
        fan.close()
    wait_until(lambda: heron.status()["counters"]["subscriptions"] == 0, "frodo to unsubscribe")


def test_an_acknowledged_publish_survives_kill_9_at_either_end(pair):
    heron, frodo, _ = pair
    assert frodo.post("publish", domain="NEWS", topic="a", data="1").json["state"] == "committed"
    heron.kill()
    frodo.wait_for_link(heron, "down")
    assert frodo.post("publish", domain="NEWS", topic="b", data="2").json["state"] == "queued"
    frodo.restart()
    fan = heron.start().subscriber(domain="NEWS")
    assert [it["data"] for it in fan.take(2, "message")] == ["1", "2"]


def test_two_nodes_that_name_each_other_as_master_refuse_by_name(cluster):
    heron = cluster.start("heron", cluster.clusternode("frodo", master("D")))
    cluster.start("frodo", cluster.clusternode("heron", master("D"))).wait_for_link("heron")
    heron.wait_for_link("frodo")
    with pytest.raises(BlasterError, match="loop: heron > frodo > heron"):
        heron.client().call("publish", domain="D", topic="t", data="x")
