"""MQTT beside the rest of a node: ports, other protocols, domains, logins, and stock clients."""

import queue
import socket

import paho.mqtt.client as paho
import pytest
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

import mqtt_client as mqtt
from mqtt_client import Mqtt, connect, resume
from raw import BINARY, CLOSE, TEXT, Raw, frame
from socket_client import login
from support import TIMEOUT, blasterd, clusternode, free_port, master, run, wait_until
from tokens import SECRET, token
from users import write_users


def mosquitto(program, port, *arguments, **options):
    command = [f"mosquitto_{program}", "-h", "127.0.0.1", "-p", str(port), *arguments]
    return run(command, **options)


@pytest.mark.parametrize("version", ["mqttv31", "mqttv311", "mqttv5"])
def test_mosquittos_clients_work_on_every_port(cluster, version):
    node = cluster.start(settings={"plugin/mqtt/port": (own := free_port())})
    reader = ["-V", version, "-t", "ports/#", "-q", "2", "-c", "-i", "reader", "-F", "%t %q %p"]
    mosquitto("sub", own, *reader, "-E")
    for qos, port in enumerate([own, node.port, node.socket_port]):
        given = ["-V", version, "-t", f"ports/{qos}", "-q", str(max(qos, 1)), "-m", "hi"]
        mosquitto("pub", port, *given)
    lines = mosquitto("sub", own, *reader, "-C", "3").stdout.splitlines()
    assert lines == ["ports/0 1 hi", "ports/1 1 hi", "ports/2 2 hi"]


def test_a_port_that_was_chosen_must_be_free(cluster):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        node = cluster.add("heron", settings={"plugin/mqtt/port": taken.getsockname()[1]})
        assert node.start(wait=False).wait() != 0
    assert "plugin/mqtt/port" in node.log()


def test_the_port_stays_on_loopback_until_there_are_users():
    checked = blasterd("-check", "-plugin/mqtt/hostname", "0.0.0.0", check=False)
    assert checked.returncode != 0 and "security/htpasswd" in checked.stderr


@pytest.mark.filterwarnings("ignore:ssl.PROTOCOL_TLS")
@pytest.mark.parametrize("transport", ["tcp", "websockets"])
def test_paho_asks_and_answers_over_tls(cluster, certificates, transport):
    node = cluster.start(tls=certificates)
    events = queue.Queue()
    client = paho.Client(protocol=paho.MQTTv5, transport=transport)
    client.tls_set(str(certificates.ca))
    client.on_subscribe = lambda *_: events.put("subscribed")
    client.on_message = lambda _client, _data, message: events.put(message)
    client.connect("localhost", node.port)
    client.loop_start()
    try:
        client.subscribe([("time", 2), ("answers", 2)])
        assert events.get(timeout=TIMEOUT) == "subscribed"
        given = Properties(PacketTypes.PUBLISH)
        given.ResponseTopic, given.CorrelationData = "answers", b"7"
        client.publish("time", "?", 2, properties=given)
        asked = events.get(timeout=TIMEOUT).properties
        large = bytes(range(256)) * 1000
        client.publish(asked.ResponseTopic, large, 1, properties=asked)
        answer = events.get(timeout=TIMEOUT)
        assert (answer.payload, answer.properties.CorrelationData) == (large, b"7")
    finally:
        client.disconnect()
        client.loop_stop()


def test_websocket_messages_need_not_end_where_packets_do(node):
    """[MQTT-6.0.0-1], [MQTT-6.0.0-2]"""
    reader = connect(node)
    reader.subscribe("t")
    data = reader.connect_packet() + b"".join(reader.publish_packet("t", it) for it in "ab")
    with Raw.websocket(node.port, {"Sec-WebSocket-Protocol": "mqtt"}) as raw:
        raw.send(frame(BINARY, data[:5]) + frame(BINARY, data[5:-1]) + frame(BINARY, data[-1:]))
        assert reader.texts(2) == ["a", "b"]
        assert raw.send(frame(TEXT, b"text")).close_status() == 1003


def test_a_websockets_close_does_not_overtake_packets_that_wait_for_the_login(node):
    reader = connect(node)
    reader.subscribe("t")
    data = reader.connect_packet(login=["joe"]) + reader.publish_packet("t", "last words")
    with Raw.websocket(node.port, {"Sec-WebSocket-Protocol": "mqtt"}) as raw:
        assert raw.send(frame(BINARY, data) + frame(CLOSE)).close_status() == 1000
    assert reader.texts(1) == ["last words"]


def test_mqtt_json_and_socket_clients_share_topics(node):
    device, page, old = connect(node), node.client(), login(node)
    page.call("subscribe", sub="s", topic="up")
    old.subscribe("up")
    device.publish("up", "21.5", user=[("unit", "C")], content_type="text/plain")
    event = page.event("message")
    assert event["data"] == "21.5" and event["contentType"] == "text/plain"
    assert event["headers"] == {"unit": "C"}
    assert old.take(1)[0].content == b"21.5"

    headers = {"by": "page", "lines": "a\nb"}
    page.call("publish", topic="down/json", data='say "ü"\n', headers=headers)
    old.publish("down/socket", "hello")
    old.publish("down/a+b", "has no name in MQTT")
    device.subscribe("down/#")
    device.publish("down/end", "end")
    first, second = device.until()
    assert (first.payload.decode(), first.retain, first.qos) == ('say "ü"\n', True, 1)
    assert first.properties == {"user": [("by", "page")]}
    assert second.payload == b"hello"


def test_a_topic_that_starts_with_a_named_domain_is_in_it(cluster):
    node = cluster.start("heron", cluster.clusternode("heron", master("NEWS")))
    names = ["NEWS/scores/final", "NEWS", "OTHER/scores/final"]
    filters = {
        "#": names,
        "+/scores/+": names[::2],
        "NEWS/#": names[:2],
        "NEWS/+/final": names[:1],
        "NEWS/scores/final": names[:1],
    }
    readers = {filter: connect(node) for filter in filters}
    for filter, reader in readers.items():
        assert reader.subscribe(filter, "$end") == [1, 1]
    writer = connect(node)
    for name in names:
        writer.publish(name, "x", retain=True)
    values = [(it["domain"], it["topic"]) for it in node.post("get").json["messages"]]
    assert values == [("", "NEWS"), ("", "OTHER/scores/final"), ("NEWS", "scores/final")]

    node.post("publish", topic="NEWS/scores/final", data="poses as NEWS")
    node.post("publish", domain="OTHER", topic="scores/final", data="not named")
    writer.publish("$end", "end")
    for filter, reader in readers.items():
        assert [it.topic for it in reader.until()] == filters[filter], filter


def test_subscriptions_follow_a_domain_that_is_named_later(cluster):
    node = cluster.start()
    # More than one turn's work comes before the reader's session.
    crowd, reader = connect(node, "crowd"), connect(node, "reader")
    crowd.subscribe(*(f"f/{number}" for number in range(2000)))
    reader.subscribe("NEWS/+")
    node.post("publish", domain="NEWS", topic="final", data="We win")
    node.reload(cluster.clusternode("heron", master("NEWS")))
    assert reader.texts(1) == ["We win"]
    assert reader.unsubscribe("NEWS/+") == [0]


@pytest.mark.parametrize("dirty", [False, True])
def test_a_sensor_at_a_site_is_stored_and_forwarded(cluster, dirty):
    rule, line = master("PLANT", dirtyRead=dirty), cluster.proxy("hub")
    hub = cluster.start("hub", cluster.clusternode("hub", rule))
    site = cluster.start("site", clusternode("hub", line.url, rule))
    site.wait_for_link(hub)
    office, sensor = connect(hub), connect(site)
    office.subscribe("PLANT/#", options=2)
    sensor.publish("PLANT/alarm", "on", retain=True)
    line.cut()
    sensor.publish("PLANT/level", "1", 1)
    sensor.publish("PLANT/level", "2", 2, correlation=b"c")
    sensor.publish("PLANT/alarm", "", retain=True)
    site.restart()
    line.heal()
    got = [office.message() for _ in range(4)]
    assert [(it.payload, it.qos) for it in got] == [(b"on", 1), (b"1", 1), (b"2", 2), (b"", 1)]
    assert got[2].properties == {"correlation": b"c"}
    assert hub.post("get", domain="PLANT").json["messages"] == []


def test_a_subscription_that_is_raised_to_qos_2_gets_no_more_dirty_reads(cluster):
    rule, line = master("PLANT", dirtyRead=True), cluster.proxy("hub")
    hub = cluster.start("hub", cluster.clusternode("hub", rule))
    site = cluster.start("site", clusternode("hub", line.url, rule))
    site.wait_for_link(hub)
    reader = resume(site, "reader")
    for qos in (1, 2):
        reader.subscribe("PLANT/level", "last", options=qos)
    line.cut()
    connect(site).publish("PLANT/level", "once", 2)
    connect(site).publish("last", "end")
    assert reader.until() == []
    line.heal()
    assert reader.texts(1) == ["once"]


def test_a_share_at_a_site_outlasts_a_cut_line_but_not_its_session(cluster):
    rule, line = master("PLANT"), cluster.proxy("hub")
    hub = cluster.start("hub", cluster.clusternode("hub", rule))
    site = cluster.start("site", clusternode("hub", line.url, rule))
    site.wait_for_link(hub)
    member = connect(site)
    member.subscribe("$share/g/PLANT/+")
    line.cut()
    connect(hub).publish("PLANT/order", "waits")
    line.heal()
    assert member.texts(1) == ["waits"]
    line.cut()
    member.disconnect()
    site.restart()
    line.heal()
    wait_until(lambda: hub.post("list", kind="groups", domain="PLANT").json["items"] == [])


RIGHTS = """
security/read[sue]=*
security/write[sue]=*
security/read[joe]=NEWS
security/write[joe]=NEWS
security/read[anonymous]=NEWS
"""


@pytest.fixture
def secured(cluster):
    users = write_users(cluster.folder / "users", sue="s", joe="j")
    topology = cluster.clusternode("heron", master("NEWS", "STAFF"))
    settings = {"security/htpasswd": users, "security/anonymous": True}
    return cluster.start("heron", topology + RIGHTS, settings)


def test_logins_are_the_nodes(secured):
    def answer(version, id="", **options):
        return Mqtt(secured.port, version).connect(id, **options).connack.code

    assert [answer(version, login=("sue", "wrong")) for version in (4, 5)] == [5, 0x86]
    will = {"topic": "STAFF/t", "payload": "x"}
    assert answer(5, login=("joe", "j"), will=will) == 0x87
    own = resume(secured, "sues", login=("sue", "s"))
    assert answer(5, "sues", login=("joe", "j")) == 0x87
    own.ping()


def test_rights_are_the_nodes(secured):
    sue, joe = connect(secured, login=("sue", "s")), connect(secured, login=("joe", "j"))
    assert joe.subscribe("STAFF/#", "#") == [0x87, 1]
    assert joe.publish("STAFF/t", "x", 2).code == 0x87
    for topic, payload in [("STAFF/t", "secret"), ("t", "secret"), ("NEWS/t", "end")]:
        sue.publish(topic, payload)
    assert joe.until() == []
    joe.publish("STAFF/t", "x", 0)
    assert joe.farewell() == 0x87

    old = connect(secured, version=4, login=("joe", "j"))
    assert old.subscribe("STAFF/#") == [0x80]
    old.send(old.publish_packet("STAFF/t", "x", 1, 1))
    old.farewell()
    wait_until(lambda: "security/write" in secured.log() or "security/read" in secured.log())


def let_sue_read(node, domains):
    reloads = node.log().count("settings reloaded")
    node.reload(node.properties.read_text() + f"\nsecurity/read[sue]={domains}\n")
    wait_until(lambda: node.log().count("settings reloaded") > reloads)


@pytest.mark.parametrize("share", ["", "$share/g/"])
def test_a_revoked_subscription_goes_on_when_its_right_is_back(secured, share):
    """[MQTT-3.2.2-3]: Session Present promises the subscriptions."""
    reader, writer = (resume(secured, id, login=("sue", "s")) for id in "rw")
    assert reader.subscribe(share + "STAFF/t", "NEWS/t") == [1, 1]
    let_sue_read(secured, "NEWS")
    assert reader.farewell() == 0x87
    for topic, payload in [("STAFF/t", "secret"), ("NEWS/t", "end")]:
        writer.publish(topic, payload)

    reader = resume(secured.restart(), "r", login=("sue", "s"))
    assert reader.connack.present and reader.until() == []
    let_sue_read(secured, "*")
    reader.ping()
    reader.publish("STAFF/t", "again")
    assert reader.texts(1) == ["again"]


def test_a_session_that_has_only_revoked_subscriptions_is_not_present(secured):
    reader = resume(secured, "r", login=("sue", "s"))
    reader.subscribe("STAFF/t")
    reader.disconnect()
    let_sue_read(secured, "NEWS")
    reader = resume(secured, "r", login=("sue", "s"))
    assert not reader.connack.present and reader.subscribe("STAFF/t") == [0x87]


def test_visitors_neither_share_sessions_nor_leave_any(secured):
    first, second = resume(secured, "same"), resume(secured, "same")
    assert not second.connack.present and second.connack.properties["session_expiry"] == 0
    assert first.subscribe("NEWS/#", options=mqtt.RETAINED_NEVER) == [0]


def test_a_password_may_be_a_token_whose_rights_and_expiry_hold(cluster):
    settings = {"security/jwt/secret": SECRET}
    node = cluster.start("heron", cluster.clusternode("heron", master("NEWS")), settings)
    writer = connect(node, login=("", token("sue", write=["NEWS"])))
    wide = resume(node, "ann", login=("", token(read=["NEWS"])))
    wide.subscribe("NEWS/#")
    wide.disconnect()
    for topic in ("staff/pay", "scores/final"):
        writer.publish(f"NEWS/{topic}", topic)

    narrow = resume(node, "ann", login=("ignored", token(seconds=3, read=["NEWS[scores/#]"])))
    assert narrow.connack.present and narrow.texts(1) == ["scores/final"]
    assert narrow.farewell() == 0x87
