"""MQTT with a node's logins, rights, visitors and tokens. Brackets name the OASIS statements."""

import pytest

import mqtt_client as mqtt
from mqtt_client import Mqtt, connect, resume
from support import master
from tokens import SECRET, token
from users import write_users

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
    secured.wait_for_log("security/read[joe]")  # MQTT 3 cannot tell the client why.
    old.send(old.publish_packet("STAFF/t", "x", 1, 1))
    old.farewell()


def let_sue_read(node, domains):
    reloads = node.log().count("settings reloaded")
    node.reload(node.properties.read_text() + f"\nsecurity/read[sue]={domains}\n")
    node.wait_for_log("settings reloaded", reloads + 1)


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
