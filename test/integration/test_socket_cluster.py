"""SOCKET clients in a cluster, beside WebSocket clients and xmlBlaster's own nodes."""

import base64
import re

import pytest

from five_nodes import FIVE, LINKS, ROUTES
from socket_client import STAYS, Refused, key, login, start_pair, texts, to, xpath


def start_five(cluster, reference, bilbo_reads_dirty=False):
    """The five sample nodes, with free ports in place of their own."""
    nodes = {id: cluster.add(id) for id in FIVE}
    ports = {str(7700 + place): node.socket_port for place, node in enumerate(nodes.values())}
    for id, node in nodes.items():
        text = (reference / f"samples/five-nodes/{id}.properties").read_text()
        if id == "bilbo" and bilbo_reads_dirty:
            text = text.replace("stratum='1'>", "stratum='1' dirtyRead='true'>")
        node.properties.write_text(re.sub(r"\b770[0-4]\b", lambda it: str(ports[it[0]]), text))
        node.start()
    for lower, upper in LINKS:
        nodes[lower].wait_for_link(upper)
    return nodes


def route_seen_at(id, domain, route):
    """A node that reads dirty, and those below it, see the route as far as that node."""
    early = route[-2] if domain == "RUGBY_NEWS" and len(route) > 1 else None
    seen = route[:-1] if id == early or (id, early) == ("bilbo", "frodo") else route
    return seen if len(seen) > 1 else []


def test_the_five_sample_nodes_route_as_xmlblaster_does(cluster, reference):
    five = start_five(cluster, reference)
    clients = {id: login(node) for id, node in five.items()}
    publishers = {id: login(node, "sue") for id, node in five.items()}
    expected = {id: [] for id in FIVE}
    for row, (domain, content, route, receivers, plain) in enumerate(ROUTES):
        route = route.split()
        for client in clients.values():
            client.subscribe(key(f"named{row}", domain=domain))
            client.subscribe(f"plain{row}")
        for oid, ids in ((f"named{row}", receivers), (f"plain{row}", plain)):
            publishers[route[0]].publish(key(oid, domain=domain), content)
            for id in ids.split():
                expected[id].append((oid, route_seen_at(id, domain, route)))
    got = {id: clients[id].take(len(expected[id])) for id in FIVE}
    for id in FIVE:
        seen = [(update.oid, update.route) for update in got[id] + clients[id].drain()]
        assert sorted(seen) == sorted(expected[id]), id


def test_the_sample_pair_are_each_others_slave(cluster, reference):
    heron, avalon = "heron.mycomp.com", "avalon.mycomp.com"
    nodes = {id: cluster.add(id) for id in (heron, avalon)}
    ports = {"7700": nodes[heron].socket_port, "7501": nodes[avalon].socket_port}
    for id, node in nodes.items():
        text = (reference / f"samples/socket-pair/{id.split('.')[0]}.properties").read_text()
        node.properties.write_text(re.sub(r"\b7(700|501)\b", lambda it: str(ports[it[0]]), text))
        node.start()
    nodes[heron].wait_for_link(avalon)
    nodes[avalon].wait_for_link(heron)
    clients = {id: login(node) for id, node in nodes.items()}
    expected = {id: [] for id in nodes}
    for domain, owner in (("RUGBY_NEWS", heron), ("STOCK_EXCHANGE", avalon), ("", None)):
        for entry in nodes:
            named, plain = (f"{kind} {domain} {entry}" for kind in ("named", "plain"))
            for client in clients.values():
                client.subscribe(key(named, domain=domain))
                client.subscribe(plain)
            route = [entry, owner] if owner not in (entry, None) else []
            for oid, ids in ((named, nodes if owner else [entry]), (plain, [owner or entry])):
                clients[entry].publish(key(oid, domain=domain))
                for id in ids:
                    expected[id].append((oid, route))
    got = {id: clients[id].take(len(expected[id])) for id in nodes}
    for id in nodes:
        seen = [(update.oid, update.route) for update in got[id] + clients[id].drain()]
        assert sorted(seen) == sorted(expected[id]), id


def test_two_dirty_hops_each_deliver_their_own_copy(cluster, reference):
    five = start_five(cluster, reference, bilbo_reads_dirty=True)
    clients = {id: login(node) for id, node in five.items()}
    for client in clients.values():
        client.subscribe(key("named", domain="RUGBY_NEWS"))
        client.subscribe("plain")
    for oid in ("plain", "named"):
        clients["bilbo"].publish(key(oid, domain="RUGBY_NEWS"), "we win")
    for id, client in clients.items():
        route = {"bilbo": [], "frodo": ["bilbo", "frodo"]}.get(id, ["bilbo", "frodo", "heron"])
        oids = ["plain", "named"] if id in ("bilbo", "frodo", "heron") else ["named"]
        seen = [(it.oid, it.route) for it in client.take(len(oids)) + client.drain()]
        assert seen == [(oid, route) for oid in oids], id


@pytest.fixture
def pair(cluster):
    return start_pair(cluster)


def test_a_socket_publisher_reaches_a_websocket_subscriber_on_another_node(pair):
    heron, frodo = pair
    browser, joe = heron.client("ann"), login(frodo)
    browser.call("subscribe", sub="s", domain="NEWS", xpath="//team[@name='a&b']")
    topic = key("score", "<team name='a&amp;b'/>", domain="NEWS", contentMime="image/png")
    qos = "<clientProperty name='half' type='int'>2</clientProperty>"
    qos += "<clientProperty name='note' encoding='base64'>YTxi</clientProperty>"
    joe.publish(topic, bytes(range(256)), qos)
    event = browser.event("message")
    assert base64.b64decode(event["data64"]) == bytes(range(256))
    assert (event["meta"], event["contentType"]) == ("<team name='a&amp;b'/>", "image/png")
    assert (event["headers"], event["sender"]) == ({"half": "2", "note": "a<b"}, "joe")


def test_a_websocket_publisher_reaches_a_socket_subscriber_on_another_node(pair):
    heron, frodo = pair
    browser, joe = frodo.client("ann"), login(heron)
    joe.subscribe(xpath("//team", domain="NEWS"))
    data64, headers = base64.b64encode(bytes(range(256))).decode(), {"a'b": "<1|2>"}
    fields = dict(domain="NEWS", topic="score")
    browser.call("publish", **fields, meta="<team/>", data64=data64, headers=headers, priority=7)
    browser.call("erase", **fields)
    update, notice = joe.take(2)
    assert (update.content, update.properties) == (bytes(range(256)), {"a'b": b"<1|2>"})
    assert (update.oid, update.key.get("domain"), update.key[0].tag) == ("score", "NEWS", "team")
    assert (update.sender, update.route) == ("/node/frodo/client/ann", ["frodo", "heron"])
    assert (update.qos.findtext("priority"), notice.state) == ("7", "ERASED")


def test_a_slave_passes_on_its_masters_answers(pair):
    heron, frodo = pair
    joe, topic = login(frodo), key("t", domain="NEWS")
    joe.subscribe(topic)
    reply = joe.publish(topic, "x", "<topic readonly='true'/>")
    assert joe.take(1)[0].value("rcvTimestamp", "nanos") == reply.value("rcvTimestamp", "nanos")
    with pytest.raises(Refused, match="^user.publish.readonly"):
        joe.publish(topic, "y")
    assert joe.erase(topic) == ["t"]
    assert login(heron).get("t") == []


def test_a_publish_is_queued_while_the_master_is_down(pair):
    heron, frodo = pair
    heron.kill()
    frodo.wait_for_link(heron, "down")
    joe, topic = login(frodo), key("t", domain="NEWS")
    joe.subscribe(topic)
    reply = joe.publish(topic, "x", "<persistent/>")
    assert (reply.state, reply.value("state", "info")) == ("OK", "QUEUED")
    with pytest.raises(Refused, match="^resource.temporary.unavailable"):
        joe.erase(topic)
    heron.start()
    assert texts(joe.take(1) + joe.drain()) == ["x"]


def test_a_persistent_session_at_a_slave_gets_what_came_while_the_slave_was_dead(pair):
    heron, frodo = pair
    topic = key("t", domain="NEWS")
    login(frodo, "joe/1", callback=STAYS).subscribe(topic, "<persistent/>")
    frodo.kill()
    for text in "123":
        login(heron, "sue").publish(topic, text, "<persistent/>")
    frodo.start()
    assert texts(login(frodo, "joe/1").take(3)) == list("123")


def test_point_to_point_crosses_nodes_both_ways(pair):
    heron, frodo = pair
    joe, sibling, sue = login(heron), login(heron), login(frodo, "sue")
    sue.publish("question", "?", to(joe.name))
    [question] = joe.take(1)
    joe.publish("answer", "!", to(question.sender))
    [answer] = sue.take(1)
    assert (answer.content, answer.sender, answer.subscription) == (b"!", joe.name, "__subId:PtP")
    sue.publish(key("by domain", domain="NEWS"), "", to("client/joe"))
    sue.publish(key("by node", domain="OTHER"), "", to(sibling.name))
    keys = {(update.oid, update.key.get("domain")) for update in sibling.take(2)}
    assert keys == {("by domain", "NEWS"), ("by node", "OTHER")}


def test_point_to_point_crosses_protocols(pair):
    heron, frodo = pair
    browser, joe = heron.client("ann"), login(frodo)
    browser.call("inbox")
    browser.call("send", to="/node/frodo/client/joe", topic="question", data="?")
    [question] = joe.take(1)
    joe.publish("answer", "!", to(question.sender, wait=True))
    assert (question.content, browser.event("message")["data"]) == (b"?", "!")


def test_an_xmlblaster_slave_keeps_senders_and_routes_and_gets_no_echo(node):
    qos = "<clusterNode/><duplicateUpdates>false</duplicateUpdates>"
    slave, joe = login(node, "frodo/1", qos=qos), login(node)
    joe.subscribe("t")
    for number in (1, 2):
        slave.subscribe("t", f"<subscribe id='__subId:frodo-{number}'/>")
    slave.unsubscribe("t")

    sue = "/node/frodo/client/sue/-2"
    origin = f"<sender>{sue}</sender><route><node id='{{}}' dirtyRead='{{}}'/></route>"
    slave.publish("t", "dirty", origin.format("frodo", "true"))
    slave.publish("t", "clean", origin.format("frodo", "false"))
    assert [(it.sender, it.route) for it in joe.take(2)] == [(sue, ["frodo", "heron"])] * 2
    assert texts(slave.drain()) == ["clean"]
    with pytest.raises(Refused, match="^resource.cluster.circularLoop"):
        slave.publish("t", "again", origin.format("heron", "false"))
