"""The SOCKET protocol's calls, at one node."""

import base64
import os
import subprocess
import sys

import pytest

from socket_client import (
    STAYS,
    Refused,
    SocketClient,
    ZlibBlocks,
    ZlibStream,
    key,
    login,
    texts,
    unit,
    xpath,
)
from support import free_port, wait_until
from users import write_users


@pytest.mark.parametrize("with_users", [False, True])
@pytest.mark.parametrize("suite", ["conformance", "habits"])
def test_the_reference_suites_pass(cluster, reference, tmp_path, suite, with_users):
    settings, options = {}, []
    if with_users:
        password = "a<b&c" if suite == "conformance" else "secret"
        users = write_users(tmp_path / "users", joe=password, joeb=password)
        settings = {"security/htpasswd": users, "security/nodes": "joe"}
        settings |= {"security/read[*]": "*", "security/write[*]": "*"}
        options = ["--user", "joe", "--password", password]
    show = [sys.executable, "-B", "-c", "import habits; print(habits.SETTINGS)"]
    properties = subprocess.check_output(show, cwd=reference, text=True)
    port = str(cluster.start(properties=properties, settings=settings).socket_port)
    command = [sys.executable, reference / f"{suite}.py", "--port", port, *options]
    run = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert run.returncode == 0, run.stdout + run.stderr


@pytest.mark.parametrize("qos", ["", "<updateOneway/>"])
def test_ten_thousand_pipelined_oneway_publishes_arrive_in_order(node, qos):
    reader, writer = login(node, burst="maxEntries='100'"), login(node, "sue")
    reader.subscribe("t", qos)
    sent = [str(number) for number in range(10_000)]
    writer.send(b"".join(writer.frame("publishOneway", unit("", "t", text)) for text in sent))
    writer.drop()
    updates = reader.take(len(sent))
    assert texts(updates) == sent
    stamps = [int(update.value("rcvTimestamp", "nanos")) for update in updates]
    assert stamps == sorted(set(stamps))


def test_pipelined_calls_take_effect_in_the_order_sent(node):
    joe = login(node)
    calls = [("publish", unit("<persistent/>", "t", "old")), ("erase", unit("", xpath("//key")))]
    calls += [("publish", unit("", "t", "new")), ("get", unit("<history numEntries='9'/>", "t"))]
    ids = [joe.request(*call) for call in calls]
    assert texts(joe.result(ids[-1])) == ["new"]


@pytest.mark.parametrize("codec", [ZlibStream, ZlibBlocks])
def test_a_compressing_client_is_answered_in_kind(node, codec):
    packed, plain = login(node, codec=codec), login(node, "sue")
    packed.subscribe("t")
    plain.subscribe("t")
    sent = [b"radar " * 100_000, os.urandom(50_000), b""]
    for content in sent:
        packed.publish("t", content)
    for client in (packed, plain):
        assert [update.content for update in client.take(3)] == sent
    assert packed.bytes_received < plain.bytes_received / 5


def test_an_oid_may_hold_any_text(node):
    joe = login(node)
    for oid in ("a/+/#", "a/b/c", "<'&\"> grüß\n"):
        joe.publish(key(oid), oid)
    joe.subscribe("a/+/#")
    assert [update.oid for update in joe.drain()] == ["a/+/#"]
    assert joe.erase(key("<'&\"> grüß\n")) == ["<'&\"> grüß\n"]


def test_the_first_message_sets_history_depth_and_the_key_that_xpath_sees(node):
    joe = login(node)
    depth = "<topic><queue relating='history' maxEntries='{}'/></topic>"
    joe.publish(key("t", "<first/>"), "1", depth.format(2))
    for text in "23":
        joe.publish(key("t", "<later/>", contentMimeExtended="2.0"), text, depth.format(9))
    found = joe.get(xpath("//first"), "<history numEntries='-1'/>")
    assert texts(found) == ["3", "2"]
    assert (found[0].key[0].tag, found[0].key.get("contentMimeExtended")) == ("later", "2.0")
    assert joe.get(xpath("//later")) == []


def test_an_administrative_message_configures_and_is_not_delivered(node):
    joe = login(node)
    joe.subscribe("t")
    joe.publish(
        "t", "x", "<administrative/><topic><queue relating='history' maxEntries='0'/></topic>"
    )
    joe.publish("t", "seen")
    assert texts(joe.drain()) == ["seen"]
    assert joe.get("t") == []


def test_a_topic_without_a_dom_entry_is_found_by_oid_only(node):
    joe = login(node)
    joe.publish("t", "x", "<topic createDomEntry='false'/>")
    assert (texts(joe.get("t")), joe.get(xpath("//key"))) == (["x"], [])


def test_an_oid_without_a_domain_names_the_topic_in_every_domain(node):
    joe = login(node)
    first = int(joe.publish(key("t", domain="A"), "old").value("rcvTimestamp", "nanos"))
    wait_until(lambda: int(joe.publish("clock").value("rcvTimestamp", "nanos")) > first + 2e6)
    joe.publish(key("t", domain="B"), "new")
    assert texts(joe.get("t")) == ["new"]
    assert texts(joe.get(key("t", domain="A"))) == ["old"]
    assert joe.erase("t") == ["t"]
    assert joe.get("t") == []


def test_a_domain_query_covers_later_topics_and_can_erase(node):
    joe, domain = login(node), key(queryType="DOMAIN", domain="D")
    subscription = joe.subscribe(domain, "<notify>false</notify>")
    for oid, name in (("a", "D"), ("b", "D"), ("c", "E")):
        joe.publish(key(oid, domain=name))
    assert [(it.oid, it.subscription) for it in joe.take(2)] == [
        (oid, subscription) for oid in "ab"
    ]
    assert joe.erase(domain) == ["a", "b"]
    assert [message.oid for message in joe.get(xpath("//key"))] == ["c"]
    assert joe.drain() == []


def test_erase_ends_exact_subscriptions_and_keeps_xpath_ones(node):
    joe, sue = login(node), login(node, "sue")
    exact, wide = joe.subscribe("t"), joe.subscribe(xpath("//key"))
    sue.publish("t", "1")
    joe.take(2)
    sue.erase("t")
    notices = joe.take(2)
    assert {(it.state, it.subscription) for it in notices} == {("ERASED", exact), ("ERASED", wide)}
    assert (notices[0].sender, notices[0].content) == (sue.name, b"heron/topic/t")
    assert notices[0].properties["__eraseKey"].decode() == key("t")
    sue.publish("t", "2")
    assert [(update.subscription, update.content) for update in joe.drain()] == [(wide, b"2")]


def test_expiry_ends_no_subscription_and_forcedestroy_empties_queues(node):
    away, sue = login(node, "joe/1", callback=STAYS), login(node, "sue")
    away.subscribe("t")
    away.leave()
    for force in ("true", "false"):
        sue.publish("t", force, f"<expiration lifeTime='50' forceDestroy='{force}'/>")
    wait_until(lambda: sue.get("t") == [], "the value to expire")
    sue.publish("t", "later")
    assert texts(login(node, "joe/1").drain()) == ["false", "later"]


def test_history_comes_first_and_is_marked_initial(node):
    joe = login(node)
    for text in "123":
        joe.publish("t", text)
    joe.subscribe("t", "<history numEntries='2' newestFirst='false'/>")
    joe.publish("t", "4")
    marks = [(it.content, "__isInitialUpdate" in it.properties) for it in joe.drain()]
    assert marks == [(b"2", True), (b"3", True), (b"4", False)]
    assert joe.get("t")[0].properties == {}


def test_a_repeated_subscription_warns_and_sends_the_initial_update_again(node):
    joe = login(node, "joe/3")
    joe.publish("t", "x")
    chosen = "__subId:client/joe/session/3-exact:t"
    qos = f"<multiSubscribe>false</multiSubscribe><subscribe id='{chosen}'/>"
    replies = [joe.call("subscribe", unit(qos, "t"))[0] for _ in range(2)]
    assert [(it.state, it.subscription) for it in replies] == [("OK", chosen), ("WARNING", chosen)]
    assert texts(joe.drain()) == ["x", "x"]
    for taken in ("__subId:client/sue-1", "mine"):
        with pytest.raises(Refused, match="^user.subscribe.id"):
            joe.subscribe("other", f"<subscribe id='{taken}'/>")


def test_unsubscribe_by_query_removes_the_subscriptions_on_its_topics(node):
    joe = login(node)
    joe.publish(key("a", "<mine/>"))
    ids = [joe.subscribe(topic) for topic in (xpath("//mine"), "a", "a", "b")]
    assert joe.unsubscribe(xpath("//mine")) == ids[:3]
    assert joe.unsubscribe("a") == []
    assert joe.unsubscribe("b") == ids[3:]


def test_without_duplicate_updates_each_message_comes_once(node):
    joe = login(node, qos="<duplicateUpdates>false</duplicateUpdates>", queue="maxEntries='5'")
    for topic in ("t", "t", xpath("//key")):
        joe.subscribe(topic)
    sue, sent = login(node, "sue"), [str(number) for number in range(300)]
    sue.call("publish", b"".join(unit("", "t", text) for text in sent))
    assert texts(joe.take(len(sent)) + joe.drain()) == sent


@pytest.mark.parametrize(
    "filters, passed",
    [
        ({"ContentLenFilter": "4"}, ["<a/>", "goal"]),
        ({"XPathFilter": "//b"}, ["<a><b/></a>"]),
        ({"GnuRegexFilter": "&lt;.*", "ContentLenFilter": "4"}, ["<a/>"]),
    ],
)
def test_content_filters_apply_to_subscribe_and_get(node, filters, passed):
    joe = login(node)
    qos = "".join(f"<filter type='{kind}'>{query}</filter>" for kind, query in filters.items())
    joe.subscribe("t", qos)
    for text in ("<a/>", "<a><b/></a>", "goal"):
        joe.publish("t", text)
    assert texts(joe.drain()) == passed
    assert texts(joe.get("t", qos + "<history numEntries='3' newestFirst='false'/>")) == passed
    assert texts(joe.get("t", "<content>false</content>")) == [""]


def test_properties_keep_their_bytes_and_types(node):
    joe, values = login(node), {"raw": bytes(range(256)), "edge": b" a|b\r\n", "empty": b""}
    qos = "".join(
        f"<clientProperty name='{name}' encoding='base64' type='{kind}'>"
        f"{base64.b64encode(values[name]).decode()}</clientProperty>"
        for name, kind in (("raw", "byte[]"), ("edge", "String"), ("empty", "null"))
    )
    joe.publish("t", "", qos + "<sender>/node/elsewhere/client/boss</sender>")
    [message] = joe.get("t")
    assert (message.properties, message.sender) == (values, joe.name)
    assert message.value("clientProperty[@name='raw']", "type") == "byte[]"


BAD_CALLS = [
    ("subscribe", "<filter type='MyFilter'>a=1</filter>", "t", "resource.configuration.*MyFilter"),
    ("subscribe", "", xpath("//["), "user.query.invalid"),
    ("get", "", xpath("1 + 1"), "user.query.invalid"),
    ("get", "", key(queryType="REGEX"), "user.query.type.invalid"),
    ("subscribe", "", "__cmd:?freeMem", "user.illegalArgument.*command"),
    ("subscribe", "", "", "user.illegalArgument.*names no topic"),
    ("publish", "<topic><msgDistributor typeVersion='A'/></topic>", "t", "internal.notImplemented"),
    ("publish", "<priority>10</priority>", "t", "user.illegalArgument.*priority"),
    ("publish", "<persistent>maybe</persistent>", "t", "user.illegalArgument.*maybe"),
    ("publish", "<expiration lifeTime='soon'/>", "t", "user.illegalArgument.*lifeTime"),
    ("publish", "", "__sys__deadMessage", "user.illegalArgument.*broker's"),
    ("publish", "", "<!DOCTYPE key><key oid='t'/>", "resource.configuration"),
]


def test_what_cannot_be_honoured_is_refused_by_name_and_changes_nothing(node):
    joe = login(node)
    for method, qos, topic, error in BAD_CALLS:
        with pytest.raises(Refused, match="^" + error):
            joe.call(method, unit(qos, topic))
    assert joe.get(xpath("//key")) == []
    with pytest.raises(Refused, match="^user.subscribe.noCallback"):
        login(node, callback=None).subscribe("t")
    with pytest.raises(Refused, match="^user.security.authentication.illegalArgument"):
        SocketClient(node).call("connect", unit())


def test_a_refused_oneway_publish_is_logged_and_spares_the_rest(node):
    joe = login(node)
    joe.send(joe.frame("publishOneway", unit("<priority>x</priority>", "a") + unit("", "b")))
    assert [message.oid for message in joe.get(xpath("//key"))] == ["b"]
    node.wait_for_log("publishOneway")


def test_when_the_newest_message_expires_older_ones_stay(node):
    joe = login(node)
    joe.publish("t", "lasting")
    joe.publish("t", "brief", "<expiration lifeTime='50'/>")
    wait_until(lambda: texts(joe.get("t")) == ["lasting"], "the newest to expire")
    assert texts(joe.get("t", "<history numEntries='9'/>")) == ["lasting"]


def test_a_further_listener_serves_socket_clients_too(cluster):
    node = cluster.start(settings={"plugin/socket_z/port": (port := free_port())})
    login(node).publish("t", "x")
    node.socket_port = port
    assert texts(login(node, codec=ZlibStream).get("t")) == ["x"]
