"""MQTT's messages and subscriptions, packet by packet. Brackets name the OASIS statements."""

import struct
import time

import pytest

import mqtt_client as mqtt
from mqtt_client import Mqtt, connect, packet, properties, sized
from support import wait_until

BOTH = pytest.mark.parametrize("version", [4, 5])


@pytest.fixture(scope="module")
def shared(module_cluster):
    """For tests that leave no retained message behind."""
    return module_cluster.start(settings={"limits/messageBytes": 1 << 20})


@BOTH
@pytest.mark.parametrize("granted", [0, 1, 2])
def test_a_message_arrives_at_the_lower_qos_and_in_order(shared, version, granted):
    """[MQTT-3.8.4-8], [MQTT-4.6.0-5]"""
    reader, writer = connect(shared, version=version), connect(shared, version=9 - version)
    assert reader.subscribe("levels", options=granted) == [granted]
    sent = [0, 1, 2, 0, 2, 1]
    for place, qos in enumerate(sent):
        writer.publish("levels", str(place), qos)
    got = [reader.message() for _ in sent]
    assert [(int(it.payload), it.qos) for it in got] == [
        (place, min(qos, granted)) for place, qos in enumerate(sent)
    ]
    assert not any(it.dup or it.retain for it in got)


@pytest.mark.parametrize(
    "filter, matched",
    [
        ("a/#", ["a", "a/", "a/b", "a/b/c"]),
        ("a/+", ["a/", "a/b"]),
        ("+/+", ["a/", "a/b", "/a"]),
        ("+", ["a", "A"]),
        ("#", ["a", "A", "a/", "a/b", "a/b/c", "/a"]),
        ("$own/#", ["$own/b"]),
        ("+/b", ["a/b"]),
    ],
)
def test_filters_match_by_level_and_wildcards_pass_over_dollar_topics(shared, filter, matched):
    """[MQTT-4.7.1-1], [MQTT-4.7.1-2], [MQTT-4.7.2-1]"""
    reader, writer = connect(shared), connect(shared)
    reader.subscribe(filter, "$end")
    for qos in (0, 1):
        for topic in ["a", "A", "a/", "a/b", "a/b/c", "/a", "$own/b"]:
            writer.publish(topic, "x", qos)
        writer.publish("$end", "end")
        assert [it.topic for it in reader.until()] == matched


@BOTH
def test_only_a_retained_message_is_kept_and_an_empty_one_removes_it(node, version):
    """[MQTT-3.3.1-5] to [MQTT-3.3.1-9], [MQTT-3.3.1-12]"""
    writer, present = connect(node, version=version), connect(node, version=version)
    present.subscribe("lamp/+")
    writer.publish("lamp/1", "old", retain=True)
    writer.publish("lamp/1", "on", 0, retain=True)
    writer.publish("lamp/1", "passing")
    writer.publish("lamp/2", "on", retain=True)
    writer.publish("lamp/2", "", retain=True)
    got = [present.message() for _ in range(5)]
    assert [it.payload for it in got] == [b"old", b"on", b"passing", b"on", b""]
    assert not any(it.retain for it in got)
    assert [it["topic"] for it in node.post("get").json["messages"]] == ["lamp/1"]

    late = connect(node.restart(), version=version)
    late.subscribe("lamp/+", "other")
    assert late.early == []
    late.publish("lamp/3", "end")
    assert [(it.topic, it.payload, it.qos, it.retain) for it in late.until()] == [
        ("lamp/1", b"on", 0, True)
    ]


def test_a_subscription_does_not_overtake_a_retained_message_at_qos_0(node):
    reader, writer = connect(node), connect(node)
    for number in range(20):
        writer.publish(f"t/{number}", "x", 0, retain=True)
        writer.ping()
        reader.subscribe(f"t/{number}")
        assert reader.message().retain


def test_retain_handling_and_retain_as_published(node):
    """[MQTT-3.3.1-9] to [MQTT-3.3.1-13], [MQTT-3.8.4-3], [MQTT-3.8.4-4]"""
    client = connect(node)
    client.publish("t", "kept", retain=True)
    client.subscribe("t", options=mqtt.RETAINED_IF_NEW)
    assert client.texts(1) == ["kept"]
    client.subscribe("t", options=0)
    assert client.texts(1) == ["kept"]
    client.subscribe("t", options=mqtt.RETAINED_IF_NEW)
    client.subscribe("t", options=mqtt.RETAINED_NEVER | mqtt.RETAIN_AS_PUBLISHED | 1)
    for payload, retain in [("new", True), ("passing", False), ("", True), ("end", False)]:
        client.publish("t", payload, retain=retain)
    assert [(it.payload, it.retain, it.qos) for it in client.until()] == [
        (b"new", True, 1),
        (b"passing", False, 1),
        (b"", True, 1),
    ]


@pytest.mark.parametrize("qos", [0, 1])
def test_no_local_leaves_out_only_the_clients_own_messages(shared, qos):
    """[MQTT-3.8.3-3]"""
    one, other = connect(shared), connect(shared)
    for client in (one, other):
        client.subscribe("chat", options=mqtt.NO_LOCAL | qos)
    one.publish("chat", "from one", qos)
    other.publish("chat", "from other", qos)
    assert (one.texts(1), other.texts(1)) == (["from other"], ["from one"])


def test_a_mosquitto_bridge_gets_no_echo_and_sees_what_is_retained(node):
    bridge = Mqtt(node.port, version=4 | 0x80).connect("bridge")
    bridge.subscribe("#")
    bridge.publish("t", "own")
    connect(node).publish("t", "other", retain=True)
    message = bridge.message()
    assert (message.payload, message.retain) == (b"other", True)


@pytest.mark.parametrize("qos", [0, 1])
def test_each_matching_subscription_brings_its_identifier(shared, qos):
    """[MQTT-3.3.4-3], [MQTT-3.3.4-5]"""
    client = connect(shared)
    client.subscribe("ids/+", options=qos, subscription_id=7)
    client.subscribe("ids/#", options=qos, subscription_id=268_435_455)
    client.publish("ids/a", "x", qos)
    ids = {client.message().properties["subscription_id"] for _ in range(2)}
    assert ids == {7, 268_435_455}


@BOTH
def test_unsubscribe_ends_exactly_that_filter(shared, version):
    """[MQTT-3.10.4-1], [MQTT-3.10.4-2], [MQTT-3.10.4-5]"""
    client = connect(shared, version=version)
    client.subscribe("gone/+", "stays")
    assert client.unsubscribe("gone/+", "stays/#") == ([0, 0x11] if version == 5 else [])
    client.publish("gone/1", "x")
    client.publish("stays", "end")
    assert client.until() == []


@pytest.mark.parametrize("qos", [0, 1, 2])
def test_a_messages_properties_arrive_unchanged(shared, qos):
    """[MQTT-3.3.2-4], [MQTT-3.3.2-15] to [MQTT-3.3.2-20]"""
    given = {
        "payload_format": 1,
        "content_type": "text/plain",
        "response_topic": "answers/7",
        "correlation": b"\x00\xff",
        "user": [("b", "1"), ("a", "ü"), ("b", "2"), ("", "")],
    }
    new, old = connect(shared), connect(shared, version=4)
    for client in (new, old):
        client.subscribe("asks", options=qos)
    new.publish("asks", "?", qos, **given)
    assert new.message().properties == given
    assert old.texts(1) == ["?"]


def test_messages_expire_while_they_wait(node):
    """[MQTT-3.3.2-5], [MQTT-3.3.2-6]"""
    away = mqtt.resume(node, "away")
    away.subscribe("news/+")
    away.disconnect()
    writer = connect(node)
    writer.publish("news/long", "lasts", expiry=100)
    writer.publish("news/brief", "goes", expiry=1)
    writer.publish("news/kept", "goes", expiry=1, retain=True)
    wait_until(lambda: node.post("get").json["messages"] == [])
    writer.publish("news/last", "end")
    [message] = mqtt.resume(node, "away").until()
    assert message.payload == b"lasts" and 70 <= message.properties["expiry"] <= 99


def test_topic_aliases_work_in_both_directions(shared):
    """[MQTT-3.3.2-10] to [MQTT-3.3.2-12]"""
    reader, plain, writer = connect(shared, aliases=1), connect(shared), connect(shared)
    for client in (reader, plain):
        client.subscribe("alias/+")
    highest = writer.connack.properties["aliases"]
    for topic, qos in [("alias/a", 0), ("", 1), ("alias/b", 1), ("", 0)]:
        writer.publish(topic, "x", qos, alias=highest)

    def seen(client):
        return [(it.topic, it.properties) for it in (client.message() for _ in range(4))]

    assert seen(plain) == [("alias/a", {})] * 2 + [("alias/b", {})] * 2
    assert seen(reader) == [("alias/a", {"alias": 1}), ("", {"alias": 1})] + [("alias/b", {})] * 2
    writer.publish("alias/a", "x", 0, alias=highest + 1)
    assert writer.farewell() == 0x94


@pytest.mark.parametrize("qos", [1, 2])
def test_no_more_are_in_flight_than_the_clients_receive_maximum(shared, qos):
    """[MQTT-3.3.4-9], [MQTT-4.9.0-2], [MQTT-4.9.0-3]"""
    reader, writer = connect(shared, receive_maximum=2), connect(shared)
    reader.subscribe("flow", options=qos)
    for number in range(4):
        writer.publish("flow", str(number), qos)
    first = reader.message(ack=False)
    reader.message(ack=False)
    reader.ping()
    assert reader.early == []
    reader.ack(mqtt.PUBACK if qos == 1 else mqtt.PUBREC, first.id, 0x80)
    assert reader.message(ack=False).payload == b"2"
    reader.ping()
    assert reader.early == []


def test_a_client_that_passes_the_nodes_receive_maximum_is_told(shared):
    client = connect(shared)
    most = client.connack.properties["receive_maximum"]
    client.send(*(client.publish_packet("flood", "x", 2, id + 1) for id in range(most)))
    assert [client.expect(mqtt.PUBREC).id for _ in range(most)] == list(range(1, most + 1))
    client.send(client.publish_packet("flood", "x", 2, most + 1))
    assert client.farewell() == 0x93


@pytest.mark.parametrize("qos", [0, 1])
def test_a_message_past_the_clients_maximum_packet_size_is_passed_over(shared, qos):
    """[MQTT-3.1.2-24], [MQTT-3.1.2-25]"""
    reader, writer = connect(shared, packet_size=64, receive_maximum=1), connect(shared)
    reader.subscribe("size", options=qos)
    fits = 64 - len(writer.publish_packet("size", "", qos, 1))
    for payload in ("x" * (fits + 1), "x" * fits, "end"):
        writer.publish("size", payload, qos)
    assert [len(it.payload) for it in reader.until()] == [fits]


def test_a_packet_past_the_nodes_maximum_is_refused_by_its_header(shared):
    client = connect(shared)
    refusal = client.publish("large", bytes((1 << 20) + 1))
    assert refusal.code == 0x97 and "limits/messageBytes" in refusal.properties["reason"]
    client.send(b"\x30" + mqtt.varint(client.connack.properties["packet_size"]))
    assert client.farewell() == 0x95


def test_a_client_can_do_without_reason_strings(shared):
    """[MQTT-3.1.2-29]"""
    refusal = connect(shared, problems=0).publish("x" * 2000, "x")
    assert refusal.code >= 0x80 and refusal.properties == {}


@BOTH
def test_packets_may_be_cut_anywhere_and_sent_without_waiting(shared, version):
    reader = connect(shared)
    reader.subscribe("cut", options=0)
    large = bytes(range(256)) * 2000
    writer = Mqtt(shared.port, version)
    start = writer.connect_packet() + writer.publish_packet("cut", "x" * 200)
    for byte in start:
        writer.send(bytes([byte]))
    rest = [writer.publish_packet("cut", it) for it in [large, *map(str, range(3000))]]
    writer.send(*rest, packet(mqtt.DISCONNECT))
    assert [reader.message().payload for _ in range(2)] == [b"x" * 200, large]
    assert reader.texts(3000) == list(map(str, range(3000)))


def test_acknowledgements_keep_the_order_of_the_publishes(shared):
    """[MQTT-4.6.0-2]"""
    client = connect(shared)
    topics = ["ordered", "x" * 2000, "ordered"]
    client.send(*(client.publish_packet(it, "x", 1, id) for id, it in enumerate(topics, 1)))
    answers = [client.expect(mqtt.PUBACK) for _ in topics]
    assert [(it.id, it.code == 0) for it in answers] == [(1, True), (2, False), (3, True)]


ID = b"\x00\x01"
BREACHES = {
    "reserved type": (b"\x00\x00", 0x81),
    "five bytes of length": (b"\x30\xff\xff\xff\xff\x01", 0x81),
    "QoS 3": (packet(mqtt.PUBLISH, sized("t") + ID + b"\0", 6), 0x81),
    "DUP at QoS 0": (packet(mqtt.PUBLISH, sized("t") + b"\0", 8), 0x81),
    "packet id 0": (packet(mqtt.PUBLISH, sized("t") + b"\0\0\0", 2), 0x82),
    "topic past the end": (packet(mqtt.PUBLISH, b"\x00\x09t"), 0x81),
    "no topic": (packet(mqtt.PUBLISH, sized("") + b"\0"), 0x82),
    "wildcard in a topic": (packet(mqtt.PUBLISH, sized("a/+") + b"\0"), 0x90),
    "NUL in a topic": (packet(mqtt.PUBLISH, sized("a\0") + b"\0"), 0x81),
    "surrogate in a topic": (packet(mqtt.PUBLISH, sized(b"\xed\xa0\x80") + b"\0"), 0x81),
    "flags of SUBSCRIBE": (packet(mqtt.SUBSCRIBE, ID + b"\0" + sized("t") + b"\0", 0), 0x81),
    "flags of PUBREL": (packet(mqtt.PUBREL, ID, 0), 0x81),
    "PINGREQ with a body": (packet(mqtt.PINGREQ, b"x"), 0x81),
    "a server's packet": (packet(mqtt.SUBACK, ID + b"\0\0"), 0x82),
    "AUTH": (packet(mqtt.AUTH), 0x82),
    "second CONNECT": (packet(mqtt.CONNECT, sized("MQTT") + b"\5\2\0\0\0\0\0"), 0x82),
}


def publish_with(encoded_properties):
    return packet(mqtt.PUBLISH, sized("t") + encoded_properties)


def subscribe_to(filter, options=0, **more):
    return packet(mqtt.SUBSCRIBE, ID + properties(**more) + sized(filter) + bytes([options]))


BREACHES_OF_5 = {
    "padded length": (b"\xc0\x80\x00", 0x81),
    "unknown property": (publish_with(b"\x02\x7f\x00"), 0x81),
    "misplaced property": (publish_with(properties(delay=1)), 0x81),
    "repeated property": (publish_with(b"\x04\x01\x00\x01\x00"), 0x82),
    "identifier in PUBLISH": (publish_with(properties(subscription_id=1)), 0x82),
    "wild response topic": (publish_with(properties(response_topic="#")), 0x82),
    "alias 0": (publish_with(properties(alias=0)), 0x94),
    "unknown alias": (packet(mqtt.PUBLISH, sized("") + properties(alias=1)), 0x82),
    "no filter": (packet(mqtt.SUBSCRIBE, ID + b"\0"), 0x82),
    "# in the middle": (subscribe_to("a/#/b"), 0x81),
    "+ in a level": (subscribe_to("a+"), 0x81),
    "share without a filter": (subscribe_to("$share/g"), 0x81),
    "wild share": (subscribe_to("$share/+/t"), 0x81),
    "shared No Local": (subscribe_to("$share/g/t", mqtt.NO_LOCAL), 0x82),
    "reserved option": (subscribe_to("t", 0x40), 0x81),
    "Retain Handling 3": (subscribe_to("t", 0x30), 0x82),
    "identifier 0": (subscribe_to("t", subscription_id=0), 0x82),
    "re-authentication": (packet(mqtt.AUTH, b"\x19" + properties(method="GS2-KRB5")), 0x82),
    "flags of AUTH": (packet(mqtt.AUTH, flags=1), 0x81),
    "late expiry": (packet(mqtt.DISCONNECT, b"\0" + properties(session_expiry=5)), 0x82),
}


@BOTH
def test_a_malformed_packet_ends_that_connection_and_no_other(shared, version):
    """[MQTT-4.13.1-1], [MQTT-4.13.2-1]"""
    bystander = connect(shared)
    bystander.subscribe("before")
    for name, (data, code) in (BREACHES | (BREACHES_OF_5 if version == 5 else {})).items():
        client = connect(shared, version=version)
        client.send(client.publish_packet("before", name), data)
        assert client.farewell() == (code if version == 5 else None), name
        assert bystander.texts(1) == [name]


def connect_with(flags, rest=b"", name="MQTT", level=5, more=b"\0"):
    return packet(mqtt.CONNECT, sized(name) + struct.pack(">BBH", level, flags, 0) + more + rest)


@pytest.mark.parametrize(
    "version, data, code",
    [
        (4, connect_with(2, sized("a"), level=6), 1),
        (4, connect_with(0, sized(""), level=4, more=b""), 2),
        (4, connect_with(3, sized("a"), level=4, more=b""), None),
        (4, connect_with(0x42, sized("a") + sized("word"), level=4, more=b""), None),
        (4, connect_with(2, sized("a"), name="HTTP"), None),
        (5, connect_with(3, sized("a")), 0x81),
        (5, connect_with(0x22, sized("a")), 0x81),
        (5, connect_with(2, sized("a") + b"x"), 0x81),
        (5, connect_with(2, sized("a" * 2000)), 0x85),
        (5, connect_with(2, sized("a"), more=properties(receive_maximum=0)), 0x82),
        (5, connect_with(2, sized("a"), more=properties(method="SCRAM-SHA-1")), 0x8C),
        (5, connect_with(2, sized("a"), more=properties(auth_data=b"no method")), 0x82),
        (5, connect_with(6, sized("a") + b"\0" + sized("a/#") + sized("x")), 0x90),
    ],
    ids=lambda it: "" if isinstance(it, bytes) else None,
)
def test_a_bad_connect_is_refused(shared, version, data, code):
    """[MQTT-3.1.2-1] to [MQTT-3.1.2-3], [MQTT-3.1.2-13], [MQTT-3.1.3-8], [MQTT-4.12.0-1]"""
    client = Mqtt(shared.port, version)
    client.send(data)
    if code is not None:
        refusal = client.expect(mqtt.CONNACK)
        assert (refusal.code, refusal.present) == (code, False)
    assert client.read() is None


def test_a_client_that_asks_for_enhanced_authentication_gets_nothing_but_the_refusal(shared):
    """[MQTT-4.12.0-1], [MQTT-3.1.4-2], [MQTT-3.1.4-6], [MQTT-3.2.2-6], [MQTT-3.2.2-7]"""
    owner = connect(shared, "taken")
    owner.subscribe("unheard")
    client, will = Mqtt(shared.port), {"topic": "unheard", "payload": "will"}
    client.send(
        client.connect_packet("taken", will=will, method="SCRAM-SHA-1", auth_data=b"first"),
        packet(mqtt.AUTH, b"\x18" + properties(method="SCRAM-SHA-1")),
        client.publish_packet("unheard", "early"),
    )
    refusal = client.expect(mqtt.CONNACK)
    assert (refusal.code, refusal.present, list(refusal.properties)) == (0x8C, False, ["reason"])
    assert client.read() is None
    owner.publish("unheard", "end")
    assert owner.until() == []


def test_no_packet_is_past_the_clients_maximum_packet_size(shared):
    """[MQTT-3.1.2-24], for a CONNACK that has to name the client."""
    assert Mqtt(shared.port).connect(packet_size=12).connack.code == 0x95
    client = connect(shared, "small", packet_size=20)
    client.send(packet(mqtt.SUBSCRIBE, ID + b"\0" + (sized("t") + b"\0") * 30))
    assert client.farewell() == 0x95


def test_silence_for_half_as_long_again_as_the_keep_alive_ends_a_connection(shared):
    """[MQTT-3.1.2-22]"""
    witness = connect(shared)
    witness.subscribe("silent")
    client = connect(shared, keep_alive=1, will={"topic": "silent", "payload": "gone"})
    began = time.monotonic()
    client.ping()
    assert client.farewell() == 0x8D
    assert time.monotonic() - began >= 1.49
    assert witness.texts(1) == ["gone"]


def test_a_subscriber_that_does_not_read_holds_up_nobody_and_catches_up(node):
    slow, quick, writer = connect(node), connect(node), connect(node)
    for client in (slow, quick):
        client.subscribe("bulk", options=0)
    for number in range(400):
        writer.publish("bulk", b"%50000d" % number, 0)
        assert int(quick.message().payload) == number
    assert [int(slow.message().payload) for _ in range(400)] == list(range(400))


@BOTH
def test_a_subscription_that_is_ended_at_once_is_still_granted(shared, version):
    client = connect(shared, version=version)
    start = b"\0\1" + (properties() if version == 5 else b"") + sized("brief")
    client.send(packet(mqtt.SUBSCRIBE, start + b"\1"), packet(mqtt.UNSUBSCRIBE, start))
    assert client.expect(mqtt.SUBACK).payload == b"\1"
    assert client.expect(mqtt.UNSUBACK).payload == (b"\0" if version == 5 else b"")


def test_a_packet_of_many_filters_is_served_whole_before_the_next(node):
    client = connect(node)
    filters = [sized(f"f/{number}") for number in range(3000)]
    publish = client.publish_packet("f/2999", "in order")
    client.send(packet(mqtt.SUBSCRIBE, b"\0\1\0" + b"\0".join(filters) + b"\0"), publish)
    assert client.expect(mqtt.SUBACK).payload == bytes(len(filters))
    assert not client.early and client.texts(1) == ["in order"]

    client.send(packet(mqtt.UNSUBSCRIBE, b"\0\2\0" + b"".join(filters)), publish)
    assert client.expect(mqtt.UNSUBACK).payload == bytes(len(filters))
    client.subscribe("end")
    client.publish("end", "end")
    assert client.until() == []
