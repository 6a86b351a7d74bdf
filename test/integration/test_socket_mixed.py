"""Clusters of Blaster and xmlBlaster nodes. The xmlBlaster node, `old`, is scripted."""

import itertools

import pytest

import mqtt_client
from socket_client import (
    FORBIDDEN,
    PERSISTENT,
    STAYS,
    Refused,
    ZlibStream,
    key,
    login,
    texts,
    to,
    unit,
    xpath,
)
from support import BlasterError, master
from xmlblaster_peer import PeerConnection, XmlBlasterPeer, socket_node

NEWS = key("t", domain="NEWS")
NODE = "<clusterNode/><duplicateUpdates>false</duplicateUpdates>"
ACCEPTS = "<attribute name='acceptRemoteLoginAsTunnel'>true</attribute>"
USES = "<attribute name='useRemoteLoginAsTunnel'>true</attribute>"
PRIVATE = "<subscribable>false</subscribable>"


@pytest.fixture
def peer():
    peer = XmlBlasterPeer()
    yield peer
    peer.close()


def start_slave(cluster, peer, inside="", settings=None, **rule):
    """Returns frodo, a slave of `old`, and old's end of the connection."""
    topology = socket_node("old", peer.port, master("NEWS", **rule), inside=inside)
    frodo = cluster.start("frodo", topology, settings)
    old = peer.accept()
    old.login = old.welcome_node()
    frodo.wait_for_link("old")
    return frodo, old


def subscribe(client, old, topic=NEWS, values=b"", qos=""):
    call = client.request("subscribe", unit(qos, topic))
    forwarded = old.serve_subscription(values)
    client.result(call)
    return forwarded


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


@pytest.mark.parametrize("resumed", [True, False])
def test_writes_wait_for_the_master_and_subscriptions_come_back(cluster, peer, resumed):
    frodo, old = start_slave(cluster, peer)
    joe = login(frodo)
    subscription = subscribe(joe, old, values=old.message("t", "first")).subscription
    joe.take(1)
    old.drop()
    frodo.wait_for_link("old", "down")
    assert joe.publish(NEWS, "queued", PERSISTENT).value("state", "info") == "QUEUED"

    old = peer.accept()
    old.welcome_node(resumed)
    calls = {}
    while len(calls) < (1 if resumed else 3):
        call = old.expect(None)
        calls[call.frame.method] = call
        old.reply(call, b"" if call.frame.method == "get" else unit())
    assert calls["publish"].content == b"queued"
    old.result(old.update(calls.get("subscribe", call).subscription or subscription, "t", "next"))
    [update] = joe.take(1)
    assert (update.content, "__gap" in update.properties) == (b"next", not resumed)


def test_a_persistent_session_gets_what_the_master_kept_while_the_slave_was_down(cluster, peer):
    frodo, old = start_slave(cluster, peer)
    subscription = subscribe(
        login(frodo, "joe/1", callback=STAYS), old, qos=PERSISTENT
    ).subscription
    frodo.restart()
    old = peer.accept()
    old.welcome_node(resumed=True)
    waited = old.update(subscription, "t", "kept", PERSISTENT)
    old.serve("subscribe", unit(f"<subscribe id='{subscription}'/>"))
    old.serve("get")
    old.result(waited)
    assert texts(login(frodo, "joe/1").take(1)) == ["kept"]
    old.update("__subId:frodo-forgotten", "other", "")
    assert old.expect("unSubscribe").oid == "__subId:frodo-forgotten"


def play_backlog(peer, subscription, backlog, value):
    """Plays the master that has kept those updates for a restarted slave. Returns its end."""
    old = peer.accept()
    old.welcome_node(resumed=True)
    qos = f"{PERSISTENT}<subscribe id='{subscription}'/>"
    updates = {text: old.message("t", text, qos) for text in backlog}
    calls = (old.request("update", update) for update in updates.values())
    first = list(itertools.islice(calls, 1))
    old.serve("subscribe", unit(f"<subscribe id='{subscription}'/>"))
    old.serve("get", updates.get(value, b""))
    for call in itertools.chain(first, calls):
        old.result(call)
    return old


def test_an_update_that_the_slave_has_answered_survives_its_kill(cluster, peer):
    frodo, old = start_slave(cluster, peer)
    joe = login(frodo, "joe/1", callback=STAYS)
    subscription = subscribe(joe, old, qos=PERSISTENT).subscription
    joe.drop()
    for text in "abc":
        old.result(old.update(subscription, "t", text, PERSISTENT))
    frodo.restart()
    old = play_backlog(peer, subscription, ["d"], None)
    assert texts(login(frodo, "joe/1").drain()) == list("abcd")


def absent_subscriber(frodo, old):
    """Leaves a persistent session with a short queue. Returns its subscription's id at `old`."""
    joe = login(frodo, "joe/1", callback=STAYS, queue="maxEntries='2'")
    subscription = subscribe(joe, old, qos=PERSISTENT).subscription
    joe.leave()
    return subscription


def gaps_in(updates):
    return [it.content.decode() for it in updates if "__gap" in it.properties]


@pytest.mark.parametrize("resumed", [True, False])
def test_updates_that_found_a_full_queue_survive_the_slaves_kill(cluster, peer, resumed):
    frodo, old = start_slave(cluster, peer)
    subscription = absent_subscriber(frodo, old)
    sent = [f"{number} {'x' * 20_000}" for number in range(40)]
    for text in sent:
        old.result(old.update(subscription, "t", text, PERSISTENT))
    frodo.restart()
    if resumed:
        old = play_backlog(peer, subscription, ["later"], "later")
    else:
        old = peer.accept()
        old.welcome_node()
        old.serve_subscription(old.message("t", "later"))
    updates = login(frodo, "joe/1").take(len(sent) + 1)
    assert texts(updates) == [*sent, "later"]
    assert gaps_in(updates) == ([] if resumed else ["later"])


@pytest.mark.parametrize("qos", [PERSISTENT, ""])
def test_a_session_is_told_of_updates_that_the_log_no_longer_has(cluster, peer, qos):
    frodo, old = start_slave(cluster, peer, settings={"log/maxMessages": 5})
    subscription = absent_subscriber(frodo, old)
    for number in range(30):
        old.result(old.update(subscription, "t", str(number), PERSISTENT if number < 10 else qos))
    frodo.restart()
    old = play_backlog(peer, subscription, ["last"], None)
    joe, updates = login(frodo, "joe/1"), []
    while texts(updates[-1:]) != ["last"]:
        updates += joe.take(1)
    assert len(updates) < 15 and len(gaps_in(updates)) == 1


def test_a_large_update_ahead_of_the_answer_to_the_login_is_kept(cluster, peer):
    frodo, old = start_slave(cluster, peer, settings={"limits/messageBytes": 100_000})
    joe, text = login(frodo), "x" * 20_000_000
    subscription = subscribe(joe, old).subscription
    old.drop()
    old = peer.accept()
    early = old.update(subscription, "t", text, PERSISTENT)
    old.welcome_node(resumed=True)
    old.result(early)
    assert [len(it.content) for it in joe.take(1)] == [len(text)]


@pytest.mark.parametrize("oid, size", [("t" * 5000, 1), ("t", 66 << 20)], ids=["oid", "size"])
def test_an_update_that_cannot_be_read_is_a_gap(cluster, peer, oid, size):
    frodo, old = start_slave(cluster, peer, settings={"limits/messageBytes": 100_000})
    subscription, sue = absent_subscriber(frodo, old), login(frodo, "sue")
    sue.subscribe(NEWS)
    for update in [*(("t", text) for text in "abcde"), (oid, "x" * size), ("t", "f")]:
        old.result(old.update(subscription, *update, PERSISTENT))
    assert gaps_in(sue.take(6)) == ["f"]
    frodo.restart()
    old = play_backlog(peer, subscription, [], None)
    updates = login(frodo, "joe/1").take(6)
    assert (texts(updates), len(gaps_in(updates))) == (list("abcdef"), 1)


def test_an_update_whose_answer_the_master_has_missed_comes_once(cluster, peer):
    frodo, old = start_slave(cluster, peer)
    subscription = absent_subscriber(frodo, old)
    old.result(old.update(subscription, "t", "a", PERSISTENT))
    frodo.restart()
    old = play_backlog(peer, subscription, "ab", "b")
    assert texts(login(frodo, "joe/1").drain()) == list("ab")


def test_a_slave_with_a_full_disk_leaves_a_persistent_update_with_the_master(cluster, peer):
    frodo, old = start_slave(cluster, peer, settings={"store/maxBytes": 4 << 20})
    joe, browser = login(frodo), frodo.client()
    subscription = subscribe(joe, old).subscription
    with pytest.raises(BlasterError, match="^full"):
        while True:
            browser.call("enqueue", queue="q", data="x" * 100_000)
    old.result(old.update(subscription, "t", "volatile"))
    waiting = old.update(subscription, "t", "persistent", PERSISTENT)
    assert texts(joe.take(1)) == ["volatile"]
    frodo.status()
    assert old.drain() == joe.drain() == [] and not old.has_result(waiting)
    browser.call("purge", queue="q", state="ready")
    old.result(waiting)
    assert texts(joe.take(1)) == ["persistent"]


def test_a_subscriber_that_resumes_is_told_that_nobody_subscribed_meanwhile(cluster, peer):
    frodo, old = start_slave(cluster, peer)
    browser, wanted = frodo.client(), {"sub": "s", "domain": "NEWS", "topic": "t"}
    browser.request("subscribe", **wanted)
    old.result(old.update(old.serve_subscription().subscription, "t", "seen"))
    seen = browser.event("message")
    browser.close()
    old.serve("unSubscribe")

    browser = frodo.client()
    browser.request("subscribe", **wanted, after=[{"log": seen["log"], "seq": seen["seq"]}])
    old.serve_subscription(old.message("t", "published meanwhile"))
    assert browser.event("gap")["reset"]
    assert browser.event("message")["data"] == "published meanwhile"


def call_with_four_writes(frodo, old):
    """Returns the messages of a `publish` that the slave is waiting for an answer to."""
    browser = frodo.client()
    write = {"op": "publish", "domain": "NEWS", "topic": "t"}
    calls = browser.request_all([write | {"data": text} for text in "0abcd"])
    browser.call("publish", topic="local", data="")  # Its commit is behind those of the others.
    assert texts(old.serve_publishes()) == ["0"]
    messages = old.expect_publishes()
    assert texts(messages) == list("abcd")
    return browser, calls[1:], messages


@pytest.mark.parametrize("killed", [False, True])
def test_writes_whose_answer_is_lost_are_not_published_again(cluster, peer, killed):
    frodo, old = start_slave(cluster, peer)
    _, _, messages = call_with_four_writes(frodo, old)
    old.drop()
    frodo.wait_for_link("old", "down")
    login(frodo).publish(NEWS, "e", PERSISTENT)
    if killed:
        frodo.kill()
        peer.drop_waiting()
        frodo.start()
    old = peer.accept()
    old.welcome_node(resumed=True)
    old.serve_history(messages[:2])
    again = []
    while len(again) < 3:
        again += old.serve_publishes()
    assert texts(again) == list("cde")


def test_a_refusal_of_a_call_with_several_writes_reaches_only_its_own(cluster, peer):
    frodo, old = start_slave(cluster, peer)
    browser, calls, messages = call_with_four_writes(frodo, old)
    old.refuse(messages[0], "resource.exhaust")
    old.serve_history(messages[:2])
    [refused] = old.expect_publishes()
    old.refuse(refused, "resource.exhaust")
    assert texts([refused, *old.serve_publishes()]) == list("cd")
    assert [browser.reply(it).get("code") for it in calls] == [None, None, "full", None]


def test_a_write_that_erases_its_topic_is_done_only_with_the_erase(cluster, peer):
    frodo, old = start_slave(cluster, peer)
    sensor = mqtt_client.connect(frodo)
    for id, oid in enumerate(["refused", "t"], 1):
        sensor.send(sensor.publish_packet(f"NEWS/{oid}", b"", 1, id, retain=True))
    old.refuse(old.expect("publish"), "user.publish.readonly")
    assert [old.serve("publish", unit()).oid, old.expect("erase").oid] == ["t", "t"]
    old.drop()
    old = peer.accept()
    old.welcome_node(resumed=True)
    assert [old.serve("publish", unit()).oid, old.serve("erase").oid] == ["t", "t"]


def test_the_masters_backlog_comes_once_and_in_order_though_it_holds_the_value(cluster, peer):
    frodo, old = start_slave(cluster, peer)
    joe = login(frodo, "joe/1", callback=STAYS)
    subscription = subscribe(joe, old, qos=PERSISTENT).subscription
    frodo.restart()
    early = login(frodo, "ann")
    early.subscribe(NEWS)
    old = play_backlog(peer, subscription, "abc", "c")
    assert texts(early.drain()) == texts(login(frodo, "joe/1").drain()) == list("abc")
    late = login(frodo, "sue")
    late.subscribe(NEWS)
    assert texts(late.take(1)) == ["c"]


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
