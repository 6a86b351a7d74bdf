"""Clusters of Blaster and xmlBlaster nodes. The xmlBlaster node, `old`, is scripted."""

import itertools

import pytest

from socket_client import (
    FORBIDDEN,
    PERSISTENT,
    Refused,
    ZlibStream,
    login,
    texts,
    to,
    unit,
    xpath,
)
from support import BlasterError, master
from xmlblaster_peer import NEWS, PeerConnection, socket_node, start_slave, subscribe

NODE = "<clusterNode/><duplicateUpdates>false</duplicateUpdates>"
BY_CONTENT = "<master><key queryType='XPATH'>//stock</key></master>"
ACCEPTS = "<attribute name='acceptRemoteLoginAsTunnel'>true</attribute>"
USES = "<attribute name='useRemoteLoginAsTunnel'>true</attribute>"
PRIVATE = "<subscribable>false</subscribable>"


def test_a_slave_logs_in_and_forwards_publishes_with_their_answers(cluster, peer):
    frodo, old = start_slave(cluster, peer)
    assert "<user>frodo</user>" in old.login.qos.findtext("securityService")
    assert old.login.qos.find("clusterNode") is not None
    joe = login(frodo)
    call = joe.request("publish", unit("<priority>7</priority><topic readonly='true'/>", NEWS, "x"))
    got = old.serve("publish", unit("<key oid='t'/><rcvTimestamp nanos='1700000000000000042'/>"))
    assert (got.frame.secret, got.content, got.sender) == ("given by the peer", b"x", joe.name)
    assert (got.route, got.key.get("domain")) == (["frodo"], "NEWS")
    assert (got.qos.findtext("priority"), got.value("topic", "readonly")) == ("7", "true")
    assert joe.result(call)[0].value("rcvTimestamp", "nanos") == "1700000000000000042"

    call = joe.request("publish", unit("", NEWS, "y"))
    old.refuse(old.expect("publish"), "user.publish.readonly")
    with pytest.raises(Refused, match="^user.publish.readonly"):
        joe.result(call)
    with pytest.raises(BlasterError, match="xmlBlaster node, which has only topics"):
        frodo.client().call("enqueue", domain="NEWS", queue="q", data="")


def test_a_slave_subscribes_once_for_all_its_clients(cluster, peer):
    frodo, old = start_slave(cluster, peer)
    joe, sue, browser = login(frodo), login(frodo, "sue"), frodo.client()
    forwarded = subscribe(joe, old, values=old.message("t", "initial"))
    assert (forwarded.oid, forwarded.key.get("domain")) == ("t", "NEWS")
    sue.subscribe(NEWS)
    old.result(old.update(forwarded.subscription, "t", "live"))
    assert texts(joe.take(2)) == texts(sue.take(2)) == ["initial", "live"]

    browser.request("subscribe", sub="s", domain="NEWS", topic="+")
    wide = old.serve_subscription()
    assert wide.key.text == "//key[@domain='NEWS']"
    old.result(old.update(wide.subscription, "t", "both"))
    event = browser.event("message")
    assert (event["data"], event["sender"], event["route"]) == ("both", "ann", ["old"])
    old.result(old.update(forwarded.subscription, "t", "", "<state id='ERASED'/>"))
    assert [(it.state, it.sender) for it in joe.take(2)][1] == ("ERASED", "/node/old/client/ann/-1")
    assert old.expect("subscribe").oid == "t"


def test_many_and_large_messages_cross_in_order_both_ways(cluster, peer):
    frodo, old = start_slave(cluster, peer)
    joe, sent = login(frodo, queue="maxEntries='5'"), [*map(str, range(600)), "x" * 500_000, "end"]
    subscription = subscribe(joe, old).subscription
    browser = frodo.client()
    for text in sent:
        browser.tell("publish", domain="NEWS", topic="t", data=text)
    calls = []
    while sum(map(len, calls)) < len(sent):
        calls.append(old.serve_publishes())
    assert texts(itertools.chain(*calls)) == sent
    assert len(calls) < len(sent) / 2
    for text in sent:
        old.result(old.update(subscription, "t", text))
    assert texts(joe.take(len(sent))) == sent


def test_get_and_erase_go_to_the_master(cluster, peer):
    frodo, old = start_slave(cluster, peer)
    joe = login(frodo)
    call = joe.request("get", unit("<history numEntries='2'/>", xpath("//key", domain="NEWS")))
    found = old.message("b", "new") + old.message("b", "older") + old.message("a", "only")
    assert old.serve("get", found).value("history", "numEntries") == "2"
    assert texts(joe.result(call)) == ["only", "new", "older"]
    call = joe.request("erase", unit("", NEWS))
    assert old.serve("erase", unit("<key oid='t'/>")).oid == "t"
    assert [it.value("key", "oid") for it in joe.result(call)] == ["t"]


def test_a_dirty_read_is_marked_and_comes_once(cluster, peer):
    frodo, old = start_slave(cluster, peer, dirtyRead=True)
    joe = login(frodo)
    subscription = subscribe(joe, old).subscription
    call = joe.request("publish", unit("", NEWS, "mine"))
    assert texts(joe.take(1)) == ["mine"]
    assert old.serve("publish", unit()).value("route/node", "dirtyRead") == "true"
    joe.result(call)
    late = login(frodo, "sue")
    late.subscribe(NEWS)
    old.result(old.update(subscription, "t", "theirs"))
    assert texts(joe.take(1) + joe.drain()) == ["theirs"]
    assert texts(late.take(2) + late.drain()) == ["mine", "theirs"]


@pytest.mark.parametrize("rule", [master("NEWS"), BY_CONTENT], ids=["domain", "content"])
def test_a_durable_subscription_ends_when_an_xmlblaster_node_gets_its_topics(cluster, peer, rule):
    frodo = cluster.start("frodo")
    browser = frodo.client("joe")
    browser.call("subscribe", sub="s", domain="NEWS", durable="running")
    frodo.reload(socket_node("old", peer.port, rule))
    old = peer.accept()
    old.welcome_node()
    old.serve("subscribe", unit())
    assert "is an xmlBlaster node" in browser.event("error")["message"]
    with pytest.raises(BlasterError, match="is an xmlBlaster node"):
        browser.call("subscribe", sub="s", domain="NEWS", durable="new")


def test_no_client_runs_a_command_at_the_master_with_the_slaves_login(cluster, peer):
    frodo, old = start_slave(cluster, peer)
    browser = frodo.client()
    for topic in "__cmd:?exit=0", " __cmd:?exit=0", "__sys__UserList":
        for op, fields in [
            ("publish", {"data": ""}),
            ("get", {}),
            ("erase", {}),
            ("subscribe", {"sub": topic}),
        ]:
            with pytest.raises(BlasterError, match="keeps the topics that start with __"):
                browser.call(op, domain="NEWS", topic=topic, **fields)
    with pytest.raises(BlasterError, match="keeps the topics that start with __"):
        browser.call("send", to="/node/old/client/sue", topic="__cmd:?exit=0", data="")
    browser.tell("publish", domain="NEWS", topic="t", data="")
    assert old.expect(None).oid == "t"


def test_a_topic_named_like_a_command_is_kept_from_an_xmlblaster_slave(node):
    slave, browser = login(node, "old/1", qos=NODE), node.client()
    slave.subscribe(xpath("//key"))
    for topic in "__cmd:?exit=0", "t":
        browser.call("publish", topic=topic, data="")
    assert slave.take(1)[0].oid == "t"


def test_a_compressed_address_is_spoken_to_so(cluster, peer):
    inside = "<compress type='zlib:stream'/>"
    frodo = cluster.start("frodo", socket_node("old", peer.port, master("NEWS"), inside=inside))
    old = peer.accept(ZlibStream)
    old.welcome_node()
    frodo.wait_for_link("old")


def test_a_slave_links_to_the_blaster_node_that_replaces_its_master(cluster, peer):
    frodo, old = start_slave(cluster, peer)
    peer.close()
    old.drop()
    frodo.wait_for_link("old", "down")
    joe = login(frodo)
    joe.publish(NEWS, "x", PERSISTENT)
    successor = cluster.start("old", settings={"plugin/socket/port": peer.port})
    successor.socket_port = peer.port
    reader = login(successor)
    reader.subscribe(NEWS)
    assert [it.route for it in reader.take(1)] == [["frodo", "old"]]
    assert texts(reader.get("__cmd:?clientList")) == ["joe"]


def send_to_sue(joe, old, node="old"):
    """Plays a point-to-point message to a client of the peer, and one that it refuses."""
    sue = f"/node/{node}/client/sue/7"
    call = joe.request("publish", unit(to(sue) + to(joe.name) + PRIVATE, "t", "x"))
    got = old.serve("publish", unit("<key oid='t'/>"))
    assert [it.text for it in got.qos.findall("destination")] == [sue]
    assert (got.content, got.sender, got.key.get("domain")) == (b"x", joe.name, None)
    assert joe.result(call)[0].state == "OK"
    call = joe.request("publish", unit(to(sue) + PRIVATE, "t"))
    old.refuse(old.expect("publish"), "user.ptp.unknownDestination")
    with pytest.raises(Refused, match="^user.ptp.unknownDestination"):
        joe.result(call)


@pytest.mark.parametrize("node", ["old", "beyond"])
def test_point_to_point_reaches_the_clients_of_an_xmlblaster_node(cluster, peer, node):
    frodo, old = start_slave(cluster, peer)
    send_to_sue(login(frodo), old, node)


def test_point_to_point_is_refused_where_there_is_no_way_to_log_in(node):
    slave = login(node, "old/1", qos=NODE)
    with pytest.raises(Refused, match="^resource.cluster.notAvailable"):
        login(node).publish("t", "x", to("/node/old/client/sue/7"))
    assert slave.drain() == []


def test_a_master_calls_through_its_slaves_connection(cluster):
    settings = {"cluster/linkTimeout": 400}
    heron = cluster.start("heron", socket_node("old", None, inside=USES), settings)
    old = PeerConnection(heron).connect("old/1", qos=f"{NODE}<address>{ACCEPTS}</address>")
    old.welcome_node()
    joe = login(heron)
    send_to_sue(joe, old)
    old.subscribe("up")
    old.publish("up", "both ways")
    assert texts(old.take(1)) == ["both ways"]

    joe.request("publish", unit(to("/node/old/client/sue/7") + PRIVATE, "t", "never answered"))
    joe.request("publish", unit(to("/node/old/client/sue/7") + PRIVATE, "t", "next"))
    assert texts([old.expect("publish"), old.expect("publish")]) == ["never answered", "next"]


@pytest.mark.parametrize("accepts", [True, False])
def test_a_slave_lets_its_master_call_back_only_if_it_says_so(cluster, peer, accepts):
    frodo, old = start_slave(cluster, peer, ACCEPTS * accepts)
    assert (old.login.qos.find(".//callback/attribute") is not None) == accepts
    with pytest.raises(Refused, match=FORBIDDEN):
        old.connect("stranger" if accepts else "old/1", qos=NODE)
    if accepts:
        sue = login(frodo, "sue/7")
        route = "<sender>/node/old/client/ann/-1</sender><route><node id='old'/></route>"
        old.connect("old/1", qos=NODE).publish(NEWS, "x", to(sue.name) + route)
        assert [(it.content, it.sender) for it in sue.take(1)] == [
            (b"x", "/node/old/client/ann/-1")
        ]


def test_a_slaves_dirty_read_is_left_out_of_its_initial_updates(node):
    slave = login(node, "old/1", qos=NODE)
    slave.publish("t", "clean")
    slave.publish("t", "dirty", "<route><node id='old' dirtyRead='true'/></route>")
    slave.subscribe("t")
    assert slave.drain() == []
    slave.unsubscribe("t")
    slave.subscribe("t", "<history numEntries='2'/>")
    assert texts(slave.drain()) == ["clean"]
