"""`__cmd:` keys, the receive() and request() that are built on them, and the system topics."""

import contextlib

import pytest

from socket_client import (
    ALL,
    FORBIDDEN,
    NO_INITIAL,
    PERSISTENT,
    STAYS,
    Refused,
    key,
    login,
    prop,
    start_pair,
    texts,
    to,
    unit,
    xpath,
)
from support import wait_until
from users import write_users

ILLEGAL = "^user.illegalArgument"
PAUSED = "dispatcherActive='false'"


def ask(client, command):
    [answer] = client.get("__cmd:" + command)
    return answer.content.decode()


def reading(path, count=1, consume=True, wait=0):
    query = f"maxEntries={count}&amp;consumable={str(consume).lower()}&amp;waitingDelay={wait}"
    return unit(f"<querySpec type='QueueQuery'>{query}</querySpec>", f"__cmd:{path}QueueEntries")


def receive(client, path, *arguments, **options):
    return texts(client.call("get", reading(path, *arguments, **options)))


@pytest.fixture
def secured(cluster, tmp_path):
    """boss is an admin, joe may read NEWS, and sue may use the default domain."""
    users = write_users(tmp_path / "users", boss="secret", joe="secret", sue="secret")
    rights = {"read[boss]": "*", "write[boss]": "*", "admins": "boss", "htpasswd": users}
    rights |= {"read[joe]": "NEWS", "read[sue]": "(default)", "write[sue]": "(default)"}
    return cluster.start(settings={f"security/{name}": value for name, value in rights.items()})


def test_the_node_its_logins_sessions_and_topics_can_be_read(node):
    joe, other, _ = login(node, "joe/7"), login(node), login(node, "sue")
    subscription = joe.subscribe("a/b")
    for text in "12":
        other.publish("a/b", text)
    joe.take(2)
    expected = {
        "?nodeId": "heron",
        "/node/heron/?runlevel": "9",
        "?clientList": "joe,sue",
        "?numClients": "2",
        "?topicList": "a/b",
        "?version": node.client().call("hello")["version"],
        "client/joe/?sessionList": "7," + other.name.split("/")[-1],
        "client/joe/?subjectQueueNumMsgs": "0",
        "client/joe/session/7/?subscriptions": subscription,
        f"{other.name}/?connectionState": "ALIVE",
        "topic/a/b/?subscribers": joe.name,
        "topic/a/b/?numOfHistoryEntries": "2",
    }
    assert {command: ask(joe, command) for command in expected} == expected
    assert 0 < int(ask(joe, "?usedMem")) < int(ask(joe, "?totalMem"))
    assert joe.get("__cmd:?freeMem")[0].oid == "__cmd:/node/heron/?freeMem"
    unknown = ("?exit", "/node/frodo/?nodeId", "client/ann/?numSessions", "topic/x/?subscribers")
    for command in (*unknown, "client/joe/8/?subscriptions", "sysprop/?a", "freeMem"):
        with pytest.raises(Refused, match=ILLEGAL):
            ask(joe, command)
    ask(joe, f"{other.name}/?killSession")
    other.wait_closed()


def test_a_command_pauses_and_resumes_updates(node):
    joe = login(node)
    joe.subscribe("t")
    switch = f"__cmd:{joe.name}/?dispatcherActive"
    assert joe.publish(switch + "=false").value("key", "oid") == switch + "=false"
    joe.publish("t", "x")
    assert (joe.drain(), ask(joe, f"{joe.name}/?cbQueueNumMsgs")) == ([], "1")
    joe.publish(switch, "true")
    assert texts(joe.take(1)) == ["x"]
    with pytest.raises(Refused, match=ILLEGAL):
        joe.publish("__cmd:?exit=0")


def test_only_an_admin_reaches_other_logins(secured):
    boss, joe = login(secured, "boss/1"), login(secured, "joe/1")
    for oid, domain in (("open", "NEWS"), ("closed", "PAY")):
        boss.subscribe(key(oid, domain=domain))
        boss.publish(key(oid, domain=domain), "x")
    assert [ask(joe, it) for it in ("?clientList", "?topicList")] == ["joe", "open"]
    assert [ask(joe, f"topic/open/?{it}") for it in ("numSubscribers", "subscribers")] == ["1", ""]
    for call in (
        lambda: ask(joe, "client/boss/1/?killSession"),
        lambda: ask(joe, "client/nobody/?numSessions"),
        lambda: ask(joe, "topic/closed/?numSubscribers"),
        lambda: joe.publish("__cmd:client/boss/1/?dispatcherActive=false"),
        lambda: receive(joe, "client/boss/1/?callback"),
        lambda: receive(joe, "client/boss/?subject"),
        lambda: receive(joe, "topic/closed/?history", consume=False),
        lambda: receive(joe, "topic/open/?history"),
    ):
        with pytest.raises(Refused, match=FORBIDDEN):
            call()
    assert receive(joe, "topic/open/?history", consume=False) == ["x"]
    assert [ask(boss, it) for it in ("?clientList", "client/joe/?sessionList")] == ["boss,joe", "1"]


def test_receive_takes_updates_in_the_order_of_delivery(node):
    joe, path = login(node, "joe/1", callback=PAUSED), "client/joe/1/?callback"
    joe.subscribe("t")
    for text, priority in ("a5", "b9", "c5"):
        joe.publish("t", text, f"<priority>{priority}</priority>")
    assert receive(joe, path, -1, consume=False) == ["b", "a", "c"]
    assert receive(joe, path, 2) == ["b", "a"]
    assert receive(joe, path, 2, wait=20) == ["c"]
    assert receive(joe, path) == []
    for qos in ("", "<querySpec>maxSize=9</querySpec>"):
        with pytest.raises(Refused, match=ILLEGAL):
            joe.get(f"__cmd:{path}QueueEntries", qos)
    with pytest.raises(Refused, match=ILLEGAL):
        receive(joe, path, -1, wait=-1)


@pytest.mark.parametrize(
    "path", ["client/joe/1/?callback", "client/joe/?subject", "topic/t/?history"]
)
def test_a_connection_serves_other_calls_while_a_read_waits(node, path):
    joe = login(node, "joe/1", callback=None)
    joe.publish(
        "t", "", "<administrative/><topic><queue relating='history' maxEntries='5'/></topic>"
    )
    waiting = joe.request("get", reading(path, 2, wait=-1))
    qos = {"callback": to("joe/1"), "subject": to("joe"), "history": ""}[path.split("?")[1]]
    for text in "12":
        assert joe.get("other") == []
        joe.publish("t", text, qos)
    assert texts(joe.result(waiting)) == (["1", "2"] if qos else ["2", "1"])
    assert receive(joe, path) == []


def test_a_read_whose_connection_has_gone_consumes_nothing(node):
    joe = login(node, "joe/1", callback=f"{STAYS} {PAUSED}")
    joe.subscribe("t")
    joe.request("get", reading("client/joe/1/?callback", wait=-1))
    joe.leave()
    login(node, "sue").publish("t", "x")
    assert texts(login(node, "joe/1").take(1)) == ["x"]


def test_a_logins_queue_is_read_oldest_first_and_keeps_what_is_not_taken(node):
    joe, path = login(node, callback=None), "client/joe/?subject"
    for text in "123":
        joe.publish("t", text, to("joe"))
    assert ask(joe, "client/joe/?subjectQueueNumMsgs") == "3"
    assert receive(joe, path, -1, consume=False) == ["1", "2", "3"]
    assert receive(joe, path) == ["1"]
    assert texts(login(node).take(2)) == ["2", "3"]


def test_what_is_consumed_from_a_history_stays_gone(node):
    joe, path = login(node), "topic/t/?history"
    for text in "123":
        joe.publish("t", text, PERSISTENT)
    assert receive(joe, path) == ["3"]
    joe = login(node.restart())
    assert texts(joe.get("t", ALL)) == ["2", "1"]
    joe.subscribe("t")
    assert texts(joe.drain()) == ["2"]
    assert receive(joe, path, -1) == ["2", "1"]
    assert (joe.get("t"), joe.drain(), joe.erase("t")) == ([], [], ["t"])
    with pytest.raises(Refused, match=ILLEGAL):
        receive(joe, path)


def test_a_history_is_consumed_one_by_one_at_a_slave_that_has_its_value(cluster):
    joe, topic = login(start_pair(cluster)[1]), key("t", domain="NEWS")
    joe.subscribe(topic)
    for text in "123":
        joe.publish(topic, text)
    joe.take(3)
    assert [consume_newest(joe) for _ in range(4)] == [["3"], ["2"], ["1"], []]


NEWS_TOPIC = key("t", domain="NEWS")
MIRRORED = {"cluster/mirror": "NEWS"}


def consume_newest(client):
    one = "<querySpec type='QueueQuery'>maxEntries=1&amp;consumable=true</querySpec>"
    return texts(client.get(key("__cmd:topic/t/?historyQueueEntries", domain="NEWS"), one))


def wait_for_value(client, value):
    wait_until(lambda: texts(client.get(NEWS_TOPIC)) == value, f"the value {value}")


@pytest.mark.parametrize("settings", [None, MIRRORED])
def test_a_slave_has_the_value_that_is_left_when_the_newest_is_consumed(cluster, settings):
    heron, frodo = start_pair(cluster, settings)
    sue, joe = login(heron, "sue"), login(frodo)
    joe.subscribe(NEWS_TOPIC)
    for text in "123":
        sue.publish(NEWS_TOPIC, text)
    joe.take(3)
    for newest, left in ("32", "21"):
        assert consume_newest(sue) == [newest]
        wait_for_value(joe, [left])
        late = login(frodo, "late" + left)
        late.subscribe(NEWS_TOPIC)
        assert texts(late.take(1)) == [left]
    sue.publish(NEWS_TOPIC, "3", "<forceUpdate>false</forceUpdate>")
    assert texts(joe.take(1) + joe.drain()) == ["3"]
    heron.kill()
    wait_for_value(joe, ["3"])


def test_a_stored_mirror_learns_what_was_consumed_while_its_node_was_down(cluster):
    heron, frodo = start_pair(cluster, MIRRORED)
    sue = login(heron, "sue")
    for text in "12":
        sue.publish(NEWS_TOPIC, text, PERSISTENT)
    wait_for_value(login(frodo), ["2"])
    frodo.stop()
    assert consume_newest(sue) == ["2"]
    heron.restart()
    frodo.start()
    for _ in range(2):
        frodo.wait_for_link(heron)
        joe = login(frodo)
        wait_for_value(joe, ["1"])
        joe.subscribe(NEWS_TOPIC)
        wait_until(lambda: "1" in texts(joe.drain()), "the initial value")
        frodo.restart()


def test_each_message_of_a_history_expires_by_itself(cluster):
    heron, frodo = start_pair(cluster)
    sue, joe = login(heron, "sue"), login(frodo)
    joe.subscribe(NEWS_TOPIC)
    sue.publish(NEWS_TOPIC, "lasting", PERSISTENT)
    for millis in (400, 1):
        sue.publish(NEWS_TOPIC, str(millis), PERSISTENT + f"<expiration lifeTime='{millis}'/>")
    assert texts(joe.take(3)) == ["lasting", "400", "1"]
    wait_for_value(joe, ["lasting"])
    assert joe.drain() == []
    assert texts(login(heron.restart()).get(NEWS_TOPIC, ALL)) == ["lasting"]


def test_a_value_that_counts_again_expires_after_a_restart(node):
    joe = login(node)
    joe.publish("t", "brief", PERSISTENT + "<expiration lifeTime='1500'/>")
    joe.publish("t", "consumed", PERSISTENT)
    assert receive(joe, "topic/t/?history") == ["consumed"]
    node.restart()

    def initial_values():
        with node.subscriber(topic="t") as browser:
            return [it for it in browser.drain() if "data" in it]

    wait_until(lambda: not initial_values(), "the topic to go")


def test_groups_and_durables_hear_nothing_of_what_is_consumed(node):
    joe, browser = login(node), node.client()
    browser.call("subscribe", sub="group", domain="", topic="t", group="g")
    browser.call("subscribe", sub="durable", domain="", topic="t", durable="d")
    for text in "12":
        joe.publish("t", text, PERSISTENT)
    assert receive(joe, "topic/t/?history") == ["2"]
    joe.publish("t", "3", PERSISTENT)
    events = browser.take(6)
    for sub in ("group", "durable"):
        assert [it.get("data") for it in events if it["sub"] == sub] == list("123")


def test_request_and_reply(node):
    asker, server = login(node, callback=None), login(node, "sue")
    settings = "<topic createDomEntry='false'><queue relating='history' maxEntries='1'/></topic>"
    reply_to = asker.publish("", "", "<administrative/>" + settings).value("key", "oid")
    asker.publish("question", "?", to(server.name) + prop("__jms:JMSReplyTo", reply_to))
    waiting = asker.request("get", reading(f"topic/{reply_to}/?history", wait=60_000))
    server.publish(server.take(1)[0].properties["__jms:JMSReplyTo"].decode(), "!")
    assert texts(asker.result(waiting)) == ["!"]
    assert asker.erase(reply_to, "<erase forceDestroy='true'/>") == [reply_to]


def test_reply_topics_that_nobody_erases_end_after_their_destroy_delay(cluster):
    joe = login(cluster.start(settings={"limits/topics": 20}))
    temporary = "<administrative/><topic destroyDelay='200'><queue relating='history' "
    temporary += "maxEntries='1'/></topic>"

    def make_topic():
        with contextlib.suppress(Refused):
            return joe.publish("", "", temporary).value("key", "oid")

    answered, abandoned = make_topic(), make_topic()
    joe.publish(answered, "late")
    for _ in range(25):
        wait_until(make_topic, "room for another topic")
    with pytest.raises(Refused, match=ILLEGAL):
        receive(joe, f"topic/{abandoned}/?history")
    joe.publish(answered, "later")
    assert receive(joe, f"topic/{answered}/?history", -1) == ["later"]


def test_the_other_forms_that_the_java_library_uses_are_understood(node):
    joe = login(node, "joe/1", callback=PAUSED)
    assert ask(joe, "client/joe/1/?dispatcherActive=ignored") == "false"
    joe.subscribe(xpath("//key"))
    assert joe.publish("__sys__remoteProperties", "set", prop("site", "north")).state == "OK"
    joe.publish("t", "x")
    assert receive(joe, "client/joe/1/?cb", -1) == ["x"]


def test_logins_and_logouts_are_announced_to_those_who_may_read_them(secured):
    sue = login(secured, "sue")
    wait_until(lambda: sue.get("__sys__Login"), "her own login")
    for oid in ("__sys__Login", "__sys__Logout"):
        sue.subscribe(oid, NO_INITIAL)
    login(secured, "joe/7", callback=STAYS).leave()
    joe = login(secured, "joe/7")
    with pytest.raises(Refused, match=FORBIDDEN):
        joe.subscribe("__sys__UserList")
    wait_until(lambda: texts(sue.get("__sys__UserList")) == ["joe,sue"], "the list")
    joe.disconnect()
    told = {"__absoluteName": joe.name.encode(), "__publicSessionId": b"7", "__sessionId": b"7"}
    events = [(it.oid, it.content, it.properties) for it in sue.take(2) + sue.drain()]
    told["_subjectId"] = b"joe"
    assert events == [("__sys__Login", b"joe", told), ("__sys__Logout", b"joe", told)]
    wait_until(lambda: texts(sue.get("__sys__UserList")) == ["sue"], "the shorter list")
    assert texts(sue.get("__sys__Login", ALL)) == ["joe", "sue"]


def test_a_system_topic_that_is_off_is_silent(cluster):
    switches = {"loginEvent": "false", "logoutEvent": "false", "userListEvent": "false"}
    node = cluster.start(settings=switches)
    sue = login(node, "sue")
    for oid in ("Login", "Logout", "UserList", "Other"):
        sue.subscribe("__sys__" + oid)
    login(node).disconnect()
    assert sue.drain() == []
