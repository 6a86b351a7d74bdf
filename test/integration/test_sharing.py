"""Consumer groups, requests, presence and the log's age, on real processes."""

import base64
from concurrent.futures import ThreadPoolExecutor

import pytest

from mqtt_client import PUBLISH, Mqtt
from support import BlasterError, master, wait_until
from support.groups import DOMAIN, Etcd, Group

BILLING = {"sub": "s", "domain": "NEWS", "topic": "orders/#", "group": "billing"}


@pytest.fixture
def pair(cluster):
    """heron, the master of NEWS, and its slave frodo."""
    topology = cluster.clusternode("heron", master("NEWS"))
    heron, frodo = (
        cluster.start(id, topology, {"cluster/grace": "1s"}) for id in ("heron", "frodo")
    )
    frodo.wait_for_link(heron)
    return heron, frodo


def subscriber(node, **fields):
    client = node.client()
    client.call("subscribe", **fields)
    return client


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
    plain = [subscriber(node, **BILLING) for node in pair]
    ordered = [subscriber(node, **BILLING | {"group": "other"}, ordered=True) for node in pair]
    publish_orders(pair[1], range(2000))
    for members in (plain, ordered):
        wait_until(lambda: sum(len(it.events) for it in members) == 2000, "all to arrive")
        first, second = (numbers(it.events) for it in members)
        assert sorted(first + second) == list(range(2000))
        assert first == sorted(first) and min(len(first), len(second)) > 800
    assert not {n % 10 for n in first} & {n % 10 for n in second}


def test_a_durable_group_outlives_its_members_and_a_kill_of_its_master(pair):
    heron, frodo = pair
    leaver = subscriber(frodo, **BILLING, durable="d")
    publish_orders(heron, range(10))
    ack(leaver, leaver.take(10)[3])
    leaver.abort()
    publish_orders(heron, range(10, 15))
    heron.restart()
    [listed] = heron.post("list", kind="groups", domain="NEWS").json["items"]
    assert (listed["name"], listed["durable"], listed["lag"]) == ("billing", True, 11)
    heir = subscriber(frodo, **BILLING, durable="d")
    assert numbers(heir.take(11, "message")) == list(range(4, 15))
    heron.client().call("unsubscribe", group="billing", domain="NEWS")
    assert heir.event("error")["code"] == "not_found"


def test_members_services_and_values_go_on_through_a_failover(cluster):
    replicas = Group(cluster, Etcd(cluster).url)
    leader = replicas.start()
    survivor, other = replicas.others(leader)
    member = subscriber(survivor, **BILLING | {"domain": DOMAIN}, durable="d")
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


@pytest.mark.parametrize("qos", [0, 1, 2])
@pytest.mark.parametrize("filter", ["NEWS/time", "$share/clocks/NEWS/time"])
def test_an_mqtt_5_subscriber_answers_a_request_at_its_response_topic(pair, filter, qos):
    heron, frodo = pair
    service = Mqtt(frodo.port).connect("clock")
    service.subscribe(filter, options=qos)
    asker = heron.client()
    asked = asker.request("request", domain="NEWS", topic="time", data="?", headers={"zone": "Z"})
    got = service.expect(PUBLISH)
    assert (got.topic, got.payload, got.qos, got.retain) == ("NEWS/time", b"?", 0, False)
    assert got.properties["user"] == [("zone", "Z")]
    for text in ("09:30", "too late"):
        topic, correlation = got.properties["response_topic"], got.properties["correlation"]
        done = service.publish(topic, text, qos, correlation=correlation, user=[("by", "clock")])
        assert qos == 0 or done.code == 0
    answer = asker.result(asked)
    assert (answer["data"], answer["headers"]) == ("09:30", {"by": "clock"})


def test_a_subscriber_that_cannot_answer_does_not_count_for_a_request(pair):
    service = Mqtt(pair[0].port, version=4).connect("old")
    service.subscribe("NEWS/time")
    with pytest.raises(BlasterError, match="MQTT 3"):
        pair[0].client().call("request", domain="NEWS", topic="time", data="?")


def test_a_request_over_http_gets_the_answers_bytes_and_headers(pair):
    heron, frodo = pair
    question = {"domain": "NEWS", "topic": "time", "data": 'say "when"\n'}
    assert heron.post("request", **question).status == 404
    service = subscriber(frodo, sub="s", domain="NEWS", topic="time")
    answer = {"data64": base64.b64encode(b"\xff\0").decode(), "headers": {"zone": "UTC"}}
    with ThreadPoolExecutor() as pool:
        response = pool.submit(heron.post, "request", **question, contentType="text/plain")
        event = service.event("message")
        service.call("reply", to=event["replyTo"], **answer)
        assert response.result().json == {"op": "ok", **answer}
    assert (event["data"], event["contentType"]) == (question["data"], "text/plain")
    assert not event.keys() & {"log", "seq", "dirty"}
    with pytest.raises(BlasterError, match="^not_found"):
        service.call("reply", to=event["replyTo"], data="again")
    assert heron.post("request", **question, wait=100).status == 504
    assert heron.post("get", domain="NEWS").json["messages"] == []


@pytest.mark.parametrize("answer", [{"data": ""}, {"data": 'é "a"\n\\' * 9}, {"data64": "/wA="}])
def test_an_answer_arrives_as_it_was_given_at_either_node(pair, answer):
    service = subscriber(pair[0], sub="s", domain="NEWS", topic="echo")
    for asker in (node.client() for node in pair):
        asked = asker.request("request", domain="NEWS", topic="echo", data="?")
        service.call("reply", to=service.event("message")["replyTo"], **answer)
        assert asker.reply(asked) == {"op": "ok", "id": asked, **answer}


def test_large_requests_that_are_sent_together_are_all_answered(pair):
    service = subscriber(pair[0], sub="s", domain="NEWS", topic="echo")
    asker = pair[1].client()
    payloads = [letter * 1_000_000 for letter in "abcdefgh"]
    asked = asker.request_all(
        {"op": "request", "domain": "NEWS", "topic": "echo", "data": it, "wait": 30_000}
        for it in payloads
    )
    for event in service.take(len(payloads), "message"):
        service.tell("reply", to=event["replyTo"], data=event["data"])
    assert [asker.result(id)["data"] for id in asked] == payloads


def test_presence_ends_with_the_connection_or_its_node(pair):
    heron, frodo = pair
    watcher = subscriber(heron, sub="s", domain="NEWS", topic="online/+")
    ann, bob = frodo.client(), frodo.client()
    for client, name in ((ann, "ann"), (bob, "bob")):
        client.call("publish", domain="NEWS", topic=f"online/{name}", data="here", ephemeral=True)
    watcher.take(2, "message")
    ann.abort()
    assert watcher.event("erased")["topic"] == "online/ann"
    frodo.kill()
    assert watcher.event("erased")["topic"] == "online/bob"
    assert heron.post("publish", topic="t", data="", ephemeral=True).status == 400


def test_one_domains_log_is_bounded_by_age(cluster):
    node = cluster.start(settings={"log/maxAge[RADAR]": "200ms", "queue/history/maxEntries": 1})

    def replay(domain, log):
        with subscriber(node, sub="s", domain=domain, after=[{"log": log, "seq": 0}]) as reader:
            return [event.get("data", event["op"]) for event in reader.drain()]

    logs = {
        domain: node.post("publish", domain=domain, topic="t", data=data).json["log"]
        for domain in ("NEWS", "RADAR")
        for data in "123"
    }
    wait_until(lambda: replay("RADAR", logs["RADAR"]) == ["gap", "3"], "the log to age")
    assert replay("NEWS", logs["NEWS"]) == ["1", "2", "3"]
