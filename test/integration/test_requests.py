"""Requests and their answers, across two nodes and between protocols."""

import base64
from concurrent.futures import ThreadPoolExecutor

import pytest

from mqtt_client import PUBLISH, Mqtt
from support import BlasterError, master


@pytest.fixture
def pair(cluster):
    return cluster.start_pair(master("NEWS"))[:2]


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
    service = frodo.subscriber(domain="NEWS", topic="time")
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
    service = pair[0].subscriber(domain="NEWS", topic="echo")
    for asker in (node.client() for node in pair):
        asked = asker.request("request", domain="NEWS", topic="echo", data="?")
        service.call("reply", to=service.event("message")["replyTo"], **answer)
        assert asker.reply(asked) == {"op": "ok", "id": asked, **answer}


def test_large_requests_that_are_sent_together_are_all_answered(pair):
    service = pair[0].subscriber(domain="NEWS", topic="echo")
    asker = pair[1].client()
    payloads = [letter * 1_000_000 for letter in "abcdefgh"]
    asked = asker.request_all(
        {"op": "request", "domain": "NEWS", "topic": "echo", "data": it, "wait": 30_000}
        for it in payloads
    )
    for event in service.take(len(payloads), "message"):
        service.tell("reply", to=event["replyTo"], data=event["data"])
    assert [asker.result(id)["data"] for id in asked] == payloads
