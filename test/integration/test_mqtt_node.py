"""The ways in: MQTT's ports and transports, stock clients, and other protocols' clients."""

import queue
import socket

import paho.mqtt.client as paho
import pytest
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from mqtt_client import connect
from raw import BINARY, CLOSE, TEXT, Raw, frame
from socket_client import login
from support import TIMEOUT, blasterd, free_port, run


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
