"""Logins, rights and limits on the SOCKET port."""

import pytest

from socket_client import (
    FORBIDDEN,
    PERSISTENT,
    STAYS,
    Refused,
    SocketClient,
    ZlibStream,
    key,
    login,
    texts,
    to,
    unit,
    xpath,
)
from support import blaster
from users import write_users

MIB = 1 << 20
DENIED = "^user.security.authentication.accessDenied"
RIGHTS = "security/read[boss]=*\nsecurity/write[boss]=*\nsecurity/read[joe]={}\n"


@pytest.fixture
def secured(cluster, tmp_path):
    """A node where boss may do everything, and joe may read NEWS."""
    users = write_users(tmp_path / "users", boss="secret", joe="secret")
    return cluster.start(properties=RIGHTS.format("NEWS"), settings={"security/htpasswd": users})


def test_a_session_needs_its_own_logins_password(secured):
    boss = login(secured, "boss/1")
    with pytest.raises(Refused, match=DENIED):
        login(secured, "boss/1", password="wrong")
    with pytest.raises(Refused, match=DENIED):
        login(secured, "boss/1", user="joe")
    with pytest.raises(Refused, match=FORBIDDEN + ".*security/nodes"):
        login(secured, qos="<clusterNode/>")
    assert boss.get("t") == []
    assert boss.secret not in secured.log()


def test_rights_decide_every_call(secured):
    boss, joe = login(secured, "boss"), login(secured)
    for domain in ("NEWS", "PAY"):
        boss.publish(key(domain, domain=domain), domain)
    news, pay = key("NEWS", domain="NEWS"), key("PAY", domain="PAY")
    private = to(boss.name) + "<subscribable>false</subscribable>"
    calls = [("publish", "", news), ("publish", private, news), ("erase", "", "NEWS")]
    calls += [("get", "", pay), ("subscribe", "", pay), ("subscribe", "", "__sys__deadMessage")]
    for method, qos, topic in calls:
        with pytest.raises(Refused, match=FORBIDDEN):
            joe.call(method, unit(qos, topic))
    joe.subscribe(xpath("//key"))
    assert texts(joe.get(xpath("//key"))) == texts(joe.take(1) + joe.drain()) == ["NEWS"]
    assert boss.drain() == []


def test_no_user_can_read_the_stored_sessions(secured):
    boss = login(secured, "boss/1", qos=PERSISTENT)
    assert boss.get(xpath("//key")) == []
    with pytest.raises(Refused, match=FORBIDDEN):
        boss.get(key(queryType="DOMAIN", domain="__node/heron/socket"))


def test_a_withdrawn_right_covers_updates_that_wait(secured):
    away, topic = login(secured, "joe/1", callback=STAYS), key("t", domain="NEWS")
    away.subscribe(topic)
    away.leave()
    login(secured, "boss").publish(topic, "x")
    secured.reload(RIGHTS.format("OTHER"))
    secured.wait_for_log("has ended")
    assert login(secured, "joe/1").drain() == []


def test_a_removed_user_loses_the_session(secured, tmp_path):
    joe, users = login(secured), tmp_path / "users"
    users.write_text(users.read_text().replace("joe:", "jim:"))
    secured.reload()
    joe.wait_closed()
    other = SocketClient(secured)
    other.secret = joe.secret
    with pytest.raises(Refused, match=DENIED):
        other.get("t")


def test_a_secret_ends_with_its_password_and_the_session_waits_for_the_new_one(secured, tmp_path):
    topic = key("t", domain="NEWS")
    joe, boss = login(secured, "joe/1", qos=PERSISTENT, callback=STAYS), login(secured, "boss")
    joe.subscribe(topic, PERSISTENT)
    joe.leave()
    boss.publish(topic, "waits", PERSISTENT)

    def get_with(secret):
        other = SocketClient(secured)
        other.secret = secret
        return texts(other.get(topic))

    secured.restart()
    assert get_with(joe.secret) == ["waits"]
    blaster("passwd", tmp_path / "users", "joe", env={"BLASTER_PASSWORD": "changed"})
    secured.reload()
    secured.wait_for_log("settings reloaded")
    with pytest.raises(Refused, match=DENIED):
        get_with(joe.secret)
    back = login(secured, "joe/1", password="changed")
    assert back.reconnected and texts(back.take(1)) == get_with(back.secret) == ["waits"]
    with pytest.raises(Refused, match=DENIED):
        get_with(joe.secret)


def test_a_secret_from_before_the_users_file_is_no_login(node, tmp_path):
    stranger = login(node, "boss/1", callback=STAYS)
    stranger.leave()
    users = write_users(tmp_path / "users", boss="other")
    node.reload(RIGHTS.format("") + f"security/htpasswd={users}\n")
    node.wait_for_log("settings reloaded")
    again = SocketClient(node)
    again.secret = stranger.secret
    with pytest.raises(Refused, match=DENIED):
        again.get("t")


def test_a_connection_that_logs_in_as_another_user_lets_go_of_its_session(secured):
    client = login(secured, "boss")
    with pytest.raises(Refused, match=FORBIDDEN):
        client.connect("joe", qos="<clusterNode/>")
    with pytest.raises(Refused, match=DENIED):
        client.get("t")


def test_tls_carries_a_session_and_a_certificate_stands_in_for_its_password(
    cluster, certificates, tmp_path
):
    users = write_users(tmp_path / "users", boss="secret", joe="unknown")
    settings = {"security/htpasswd": users, "plugin/socket/SSL": True}
    node = cluster.start("heron", RIGHTS.format("*"), settings, tls=certificates)
    showing = certificates.context()
    showing.load_cert_chain(*certificates.issue("joe"))
    joe = SocketClient(node, ZlibStream, showing).connect("joe", password="")
    joe.subscribe("t")
    content = bytes(range(256)) * 4096
    SocketClient(node, tls=certificates.context()).connect("boss").publish("t", content)
    assert joe.take(1)[0].content == content
    with pytest.raises(Refused, match=DENIED):
        SocketClient(node, tls=showing).connect("boss", password="")
    with pytest.raises(ConnectionError):
        login(node, "boss")


def test_a_malformed_connect_does_not_repeat_the_password(node):
    qos = "<securityService><user>joe</user><passwd>a&hush;</passwd></securityService>"
    with pytest.raises(Refused, match="^resource.configuration") as refusal:
        SocketClient(node).call("connect", unit(qos))
    assert "hush" not in str(refusal.value)


def test_a_dead_message_does_not_name_a_topic_of_another_domain(secured):
    watcher, boss = login(secured, "boss"), login(secured, "boss")
    watcher.subscribe("__sys__deadMessage")
    boss.acknowledging = False
    for domain in ("PAY", ""):
        boss.subscribe(key("t" + domain, domain=domain))
        watcher.publish(key("t" + domain, domain=domain), "x")
        boss.answer(*boss.take(1), "user.update.error")
    assert [dead.properties["__oid"] for dead in watcher.take(2)] == [b"", b"t"]


def test_a_name_that_xml_cannot_hold_leaves_the_update_well_formed(node):
    joe = login(node)
    joe.subscribe(xpath("//key"))
    node.post("publish", topic="a\ufffe\uffffb", data="x")
    assert joe.take(1)[0].oid == "a\ufffd\ufffdb"


def test_destinations_cannot_multiply_a_message_without_end(node):
    joe, before = login(node), node.rss()
    with pytest.raises(Refused, match="^user.maxSizeExceed.*destinations"):
        joe.publish("t", bytes(MIB), "".join(to(f"client/u{n}", True) for n in range(1000)))
    for first in (1, 201, 401):
        sessions = "".join(to(f"client/ann/{first + n}", True) for n in range(200))
        joe.publish("t", bytes(MIB), sessions)
    with pytest.raises(Refused, match="^resource.overflow.queue.entries.*absent"):
        joe.publish("t", bytes(MIB), to("client/ann/999", True))
    assert node.rss() - before < 100 * MIB


def test_an_oversized_message_is_refused_and_the_connection_goes_on(cluster):
    node = cluster.start(settings={"limits/messageBytes": MIB})
    joe = login(node)
    joe.publish("t", bytes(MIB))
    before = node.rss()
    for size in (MIB + 1, 100 * MIB):
        with pytest.raises(Refused, match="^user.maxSizeExceed.*limits/messageBytes"):
            joe.publish("t", bytes(size))
    assert node.rss() - before < 30 * MIB
    with pytest.raises(Refused, match="^user.maxSizeExceed.*limits/messageBytes"):
        joe.publish("t", bytes(MIB + 1), to(joe.name) + "<subscribable>false</subscribable>")
    assert joe.drain() == []
    assert len(joe.get("t")[0].content) == MIB


def test_a_small_stream_that_unpacks_to_a_huge_frame_is_not_held(node):
    joe, before = login(node, codec=ZlibStream), node.rss()
    with pytest.raises(Refused, match="^user.maxSizeExceed"):
        joe.publish("t", bytes(100 * MIB))
    assert joe.get("t") == []
    assert node.rss() - before < 30 * MIB


def test_a_large_frame_before_a_login_ends_the_connection(node):
    stranger = SocketClient(node)
    stranger.send(stranger.frame("connect", bytes(MIB), "1")[:8000])
    with pytest.raises(Refused, match="^user.maxSizeExceed.*before a login"):
        stranger.result("1")
    stranger.wait_closed()


def test_a_broken_frame_or_unknown_method_ends_that_connection_only(node):
    joe = login(node)
    for data in (b"        1x", b"         3", joe.frame("dance"), joe.frame("ping", type="?")):
        culprit = SocketClient(node)
        culprit.send(data)
        culprit.wait_closed()
    assert joe.get("t") == []


def test_a_client_that_reads_no_replies_makes_the_node_hold_few(node):
    greedy, sue = login(node), login(node, "sue")
    sue.publish("t", bytes(MIB))
    before = node.rss()
    ids = [greedy.request("get", unit("", "t")) for _ in range(200)]
    for _ in range(200):
        sue.get("other")
    assert node.rss() - before < 50 * MIB
    assert all(len(greedy.result(id)[0].content) == MIB for id in ids)


def test_sessions_and_subscriptions_have_limits(cluster):
    node = cluster.start(settings={"limits/connections": 5, "limits/connectionSubscriptions": 2})
    joe = login(node)
    joe.subscribe("a")
    joe.subscribe("b")
    with pytest.raises(Refused, match="^resource.exhaust"):
        joe.subscribe("c")
    for number in range(4):
        login(node, f"away{number}", callback=STAYS).leave()
    with pytest.raises(Refused, match="^resource.exhaust.*sessions"):
        login(node, "late")


def test_a_client_that_answers_no_ping_is_dropped(cluster):
    node = cluster.start(settings={"limits/clientTimeout": 300})
    deaf = login(node, callback="pingInterval='50'")
    deaf.acknowledging = False
    deaf.wait_closed()
    assert deaf.pings == 1


def test_a_connection_with_a_secret_outlives_the_login_deadline(cluster):
    node = cluster.start(settings={"limits/handshakeMillis": 1000})
    joe, second, stranger = login(node), SocketClient(node), SocketClient(node)
    second.secret = joe.secret
    second.publish("t", "x")
    stranger.wait_closed()
    assert texts(second.get("t")) == ["x"]
