"""MQTT's sessions, wills and shared subscriptions. Brackets name the OASIS statements."""

import time

import pytest

from mqtt_client import PUBACK, PUBCOMP, PUBREC, PUBREL, connect, resume
from support import wait_until

BOTH = pytest.mark.parametrize("version", [4, 5])


def payloads(messages):
    return [it.payload.decode() for it in messages]


@BOTH
def test_a_session_keeps_its_subscriptions_and_messages_through_kill_9(node, version):
    """[MQTT-3.1.2-5], [MQTT-3.2.2-3], [MQTT-4.5.0-1]"""
    reader = resume(node, "reader", version)
    assert not reader.connack.present
    reader.subscribe("t/+", options=2)
    reader.disconnect()
    writer = connect(node)
    for qos in (0, 1, 2):
        writer.publish("t/a", f"before {qos}", qos)
    connect(node.restart()).publish("t/b", "after")

    reader = resume(node, "reader", version)
    assert reader.connack.present
    reader.subscribe("t/+", options=2)  # As most clients do after each CONNACK.
    reader.publish("t/a", "end")
    assert [(it.payload, it.qos) for it in reader.until()] == [
        (b"before 1", 1),
        (b"before 2", 2),
        (b"after", 1),
    ]


def test_a_session_that_goes_on_gets_no_retained_message_again(node):
    connect(node).publish("t/old", "old", retain=True)
    reader = resume(node, "reader")
    reader.subscribe("t/+")
    reader.publish("t/live", "in memory only", 0)
    assert reader.texts(2) == ["old", "in memory only"]
    reader.disconnect()
    writer = connect(node)
    writer.publish("t/new", "new", retain=True)
    connect(node.restart()).publish("t/last", "end")
    got = resume(node, "reader").until()
    assert [(it.payload, it.retain) for it in got] == [(b"new", False)]


def test_a_backlog_longer_than_the_sessions_queue_waits_in_the_log(node):
    reader = resume(node, "reader")
    reader.subscribe("t")
    reader.disconnect()
    writer, count = connect(node), 12_000
    writer.send(*(writer.publish_packet("t", str(n), 1, n + 1) for n in range(count)))
    assert all(writer.expect(PUBACK).code == 0 for _ in range(count))
    assert resume(node.restart(), "reader").texts(count) == list(map(str, range(count)))


@BOTH
def test_a_clean_start_discards_the_session_for_good(node, version):
    """[MQTT-3.1.2-4], [MQTT-3.2.2-2]"""
    resume(node, "reader", version).subscribe("t")
    assert not connect(node, "reader", version).connack.present
    assert not resume(node.restart(), "reader", version).connack.present


def test_a_session_expires_and_disconnect_can_change_when(node):
    """[MQTT-4.1.0-2]"""
    witness = connect(node)
    witness.subscribe("ended")
    will = {"topic": "ended", "payload": "brief", "delay": 3600}
    resume(node, "longer", session_expiry=1).disconnect(session_expiry=3600)
    # Later, so that its will shows that the first second of "longer" is over too.
    resume(node, "brief", session_expiry=1, will=will).close()
    resume(node, "at once").disconnect(session_expiry=0)
    assert witness.texts(1) == ["brief"]
    present = [resume(node, id).connack.present for id in ("brief", "longer", "at once")]
    assert present == [False, True, False]


def test_a_client_without_an_id_is_given_one_that_it_can_come_back_under(node):
    """[MQTT-3.1.3-7], [MQTT-3.2.2-16]"""
    ids = [resume(node, "").connack.properties["assigned_id"] for _ in range(2)]
    assert ids[0] != ids[1]
    assert resume(node, ids[0]).connack.present


@BOTH
def test_a_second_connection_takes_the_session_over(node, version):
    """[MQTT-3.1.4-3]"""
    first = resume(node, "twin", version, will={"topic": "t", "payload": "will", "qos": 1})
    first.subscribe("t")
    second = resume(node, "twin", version)
    assert first.farewell() == (0x8E if version == 5 else None)
    assert second.connack.present and second.texts(1) == ["will"]


@BOTH
def test_what_was_not_acknowledged_comes_again_under_its_id(node, version):
    """[MQTT-3.3.1-1], [MQTT-4.4.0-1], [MQTT-4.6.0-1]"""
    reader, writer = resume(node, "reader", version), connect(node)
    reader.subscribe("t", options=2)
    for payload, qos in [("done", 1), ("received", 2), ("one", 1), ("two", 2)]:
        writer.publish("t", payload, qos)
    done, received, *open = [reader.message(ack=False) for _ in range(4)]
    reader.ack(PUBACK, done.id)
    reader.ack(PUBREC, received.id)
    reader.expect(PUBREL)

    for restarts in (False, True):
        reader = resume(node.restart() if restarts else node, "reader", version)
        assert reader.expect(PUBREL).id == received.id
        again = [reader.message(ack=False) for _ in open]
        assert [(it.id, it.payload, it.dup) for it in again] == [
            (it.id, it.payload, True) for it in open
        ]


@BOTH
def test_a_repeated_qos_2_publish_is_delivered_once_even_after_kill_9(node, version):
    """[MQTT-4.3.3-10], [MQTT-4.3.3-12]"""
    writer = resume(node, "writer", version)
    resume(node, "reader").subscribe("t")
    for step in ("first", "same connection", "new connection", "restart"):
        if step in ("new connection", "restart"):
            writer = resume(node.restart() if step == "restart" else node, "writer", version)
        writer.send(writer.publish_packet("t", "once", 2, 7, dup=step != "first"))
        assert writer.expect(PUBREC).code == 0
    for code in (0, 0x92 if version == 5 else 0):
        writer.ack(PUBREL, 7)
        assert writer.expect(PUBCOMP).code == code

    writer = resume(node.restart(), "writer", version)
    writer.send(writer.publish_packet("t", "same id", 2, 7))
    writer.expect(PUBREC)
    writer.publish("t", "end")
    assert payloads(resume(node, "reader").until()) == ["once", "same id"]


@BOTH
def test_a_will_is_published_unless_the_client_says_goodbye(node, version):
    """[MQTT-3.1.2-8], [MQTT-3.1.2-15], [MQTT-3.14.4-3]"""
    witness = connect(node)
    witness.subscribe("wills", options=2)
    will = {"topic": "wills", "qos": 2, "retain": True}
    connect(node, version=version, will=will | {"payload": "polite"}).disconnect()
    connect(node, version=version, will=will | {"payload": "lost"}).close()
    message = witness.message()
    assert (message.payload, message.qos) == (b"lost", 2)
    assert node.post("get").json["messages"][0]["data"] == "lost"


def test_a_will_keeps_its_properties_and_can_be_asked_for_at_the_end(node):
    """[MQTT-3.1.3-10]"""
    witness = connect(node)
    witness.subscribe("wills")
    given = {"user": [("a", "b")], "response_topic": "r", "correlation": b"1", "expiry": 60}
    connect(node, will={"topic": "wills", "payload": "x", "delay": 3600} | given).disconnect(4)
    got = witness.message().properties
    assert 30 <= got.pop("expiry") <= given.pop("expiry") and got == given


def test_a_will_waits_for_its_delay_and_a_return_cancels_it(node):
    """[MQTT-3.1.3-9]"""
    witness = connect(node)
    witness.subscribe("wills")
    resume(node, "back", will={"topic": "wills", "payload": "back", "delay": 1}).close()
    back = resume(node, "back")
    gone = resume(node, "gone", will={"topic": "wills", "payload": "gone", "delay": 1})
    began = time.monotonic()
    gone.close()
    assert witness.texts(1) == ["gone"] and time.monotonic() - began >= 0.99
    back.ping()


@pytest.mark.parametrize("opening, end", [(resume, "kill"), (connect, "kill"), (connect, "stop")])
def test_a_will_outlives_the_node(node, opening, end):
    will = {"topic": "state", "payload": "offline", "retain": True}
    sensor = opening(node, "sensor", will=will)
    sensor.publish("state", "online", retain=True)
    getattr(node, end)()
    node.start()
    wait_until(lambda: node.post("get").json["messages"][0]["data"] == "offline")


def test_a_stopping_node_says_so(node):
    client = connect(node)
    node.stop()
    assert client.farewell() == 0x8B


@pytest.mark.parametrize("qos", [0, 1, 2])
def test_each_message_goes_to_one_member_of_each_share(node, qos):
    writer = connect(node)
    writer.publish("jobs/0", "retained", retain=True)
    members, alone = [connect(node), connect(node, version=4)], connect(node)
    for member in members:
        assert member.subscribe("$share/workers/jobs/+", options=qos) == [qos]
        member.subscribe("last", options=qos)
    alone.subscribe("$share/auditors/jobs/+", options=qos)
    for number in range(20):
        writer.publish(f"jobs/{number}", str(number), 2)
    assert alone.texts(20) == list(map(str, range(20)))
    writer.publish("last", "end", 2)
    shares = [payloads(member.until()) for member in members]
    assert all(shares) and sorted(map(int, sum(shares, []))) == list(range(20))


def test_what_a_departed_member_had_not_acknowledged_goes_to_another(node):
    leaves, stays = connect(node), connect(node)
    leaves.subscribe("$share/g/t")
    for payload in ("done", "open"):
        stays.publish("t", payload)
    leaves.message()
    leaves.message(ack=False)
    stays.subscribe("$share/g/t")
    leaves.disconnect()
    assert stays.texts(1) == ["open"]


def test_a_qos_2_message_stays_with_the_member_that_it_was_sent_to(node):
    """[MQTT-4.8.2-4], [MQTT-4.8.2-5]"""
    leaves, stays = resume(node, "leaves"), connect(node)
    leaves.subscribe("$share/g/t", options=2)
    stays.publish("t", "mine", 2)
    first = leaves.message(ack=False)
    stays.subscribe("$share/g/t", options=2)
    leaves.disconnect()
    stays.publish("t", "end", 2)
    assert stays.until() == []
    again = resume(node, "leaves").message()
    assert (again.payload, again.id, again.dup) == (b"mine", first.id, True)


@pytest.mark.parametrize("will", [None, {"topic": "gone", "payload": ""}])
def test_a_qos_2_message_ends_with_the_session_that_it_was_sent_to(node, will):
    """[MQTT-4.8.2-5]"""
    leaves, stays = connect(node, will=will), connect(node)
    leaves.subscribe("$share/g/t", options=2)
    stays.subscribe("$share/g/t", options=2)
    stays.send(*(stays.publish_packet("t", str(n), 2, n) for n in (101, 102)))
    taken = leaves.message(ack=False).payload
    leaves.disconnect()
    connect(node).publish("t", "end", 2)
    got = []
    while b"end" not in got:
        got.append(stays.read().payload)
    assert taken not in got


@pytest.mark.parametrize("end", ["disconnect", "kill -9"])
def test_a_share_ends_with_its_last_session(node, end):
    member = connect(node)
    member.subscribe("$share/g/t")
    member.publish("t", "stale")
    if end == "disconnect":
        member.disconnect()
    else:
        node.restart()
    wait_until(lambda: node.post("list", kind="groups").json["items"] == [])


@pytest.mark.parametrize("leave", ["unsubscribe", "clean start"])
def test_a_share_keeps_messages_for_as_long_as_a_session_has_it(node, leave):
    member = resume(node, "member")
    member.subscribe("$share/g/t")
    member.disconnect()
    connect(node).publish("t", "waits")
    member = resume(node.restart(), "member")
    assert member.texts(1) == ["waits"]
    if leave == "unsubscribe":
        member.unsubscribe("$share/g/t")
    else:
        connect(node, "member")
    wait_until(lambda: node.post("list", kind="groups").json["items"] == [])
