"""Histories, ConsumableQueue, repeated subscriptions, Sql92Filter and the Priority plugin."""

import pytest

from socket_client import (
    ALL,
    CONSUMABLE,
    NO_INITIAL,
    PERSISTENT,
    STAYS,
    Refused,
    consumed,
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

SINGLE = "<duplicateUpdates>false</duplicateUpdates>"


def depth(count):
    return f"<queue relating='history' maxEntries='{count}'/>"


def make_queue(client, topic="jobs", more=""):
    client.publish(topic, "", f"<administrative/><topic>{CONSUMABLE}{more}</topic>")


def worker(node, name, topic="jobs", qos="", acknowledging=True, **options):
    client = login(node, name, **options)
    client.acknowledging = acknowledging
    client.subscribe(topic, qos)
    return client


def test_erasing_a_history_leaves_the_topic_and_its_subscribers(node):
    joe = login(node)
    joe.subscribe("t")
    joe.publish("t", "1", f"<topic>{depth(2)}</topic>")
    with pytest.raises(Refused, match="^internal.notImplemented"):
        joe.erase("t", "<history numEntries='1'/>")
    assert (joe.erase("t", ALL), joe.get("t"), joe.erase("none", ALL)) == (["t"], [], [])
    for text in "234":
        joe.publish("t", text)
    assert (texts(joe.drain()), texts(joe.get("t", ALL))) == (list("1234"), ["4", "3"])
    assert (joe.erase(""), joe.get(""), joe.unsubscribe("")) == ([], [], [])


def test_the_older_form_of_readonly_is_honoured(node):
    joe = login(node)
    joe.publish("t", "first", "<readonly/>")
    with pytest.raises(Refused, match="^user.publish.readonly"):
        joe.publish("t", "second")


def test_a_queue_gives_its_backlog_oldest_first_and_then_takes_turns(node):
    sue, backlog = login(node, "sue"), [str(number) for number in range(30)]
    make_queue(sue)
    for text in backlog:
        sue.publish("jobs", text)
    first = worker(node, "ann", qos=NO_INITIAL)
    assert texts(first.take(30)) == backlog
    second = worker(node, "joe")
    shares = []
    for text in "abcd":
        sue.publish("jobs", text)
        shares.append(consumed(sue, "jobs", [first, second]))
    assert sorted(sum(share, []) for share in zip(*shares)) == [["a", "c"], ["b", "d"]]


def test_a_message_goes_to_another_unless_it_is_acknowledged_or_refused(node):
    sue = login(node, "sue")
    sue.subscribe("__sys__deadMessage")
    make_queue(sue)
    lost = worker(node, "ann/1", acknowledging=False, callback=STAYS)
    sue.publish("jobs", "x")
    lost.take(1)
    fussy = worker(node, "joe", acknowledging=False)
    assert (fussy.drain(), texts(sue.get("jobs"))) == ([], ["x"])
    lost.leave()
    fussy.answer(fussy.take(1)[0], "user.update.error")
    assert texts(sue.take(1)) == ["x"]
    wait_until(lambda: sue.get("jobs") == [], "the message to be consumed")
    assert login(node, "ann/1").drain() == []


def test_a_message_waits_for_a_subscriber_whose_filters_and_local_allow_it(node):
    own = worker(node, "sue", qos="<local>false</local>")
    picky = worker(node, "ann", xpath("//key"), "<filter type='GnuRegexFilter'>b</filter>")
    make_queue(own)
    for text in "ab":
        own.publish("jobs", text)
    assert texts(picky.take(1)) == ["b"]
    assert texts(worker(node, "joe").take(1)) == ["a"]
    assert own.drain() + picky.drain() == []


@pytest.mark.parametrize("query", ["jobs", xpath("//key")])
def test_a_backlog_reaches_a_subscriber_that_wants_no_initial_update(node, query):
    boss = login(node, "boss")
    make_queue(boss)
    boss.publish("jobs", "waiting")
    assert texts(worker(node, "joe", query, NO_INITIAL).take(1)) == ["waiting"]


def test_a_full_queue_refuses_and_a_restart_keeps_what_was_not_consumed(node):
    sue = login(node, "sue")
    make_queue(sue, more=depth(3))
    for text in "123":
        sue.publish("jobs", text, PERSISTENT)
    with pytest.raises(Refused, match="^resource.exhaust.*3 messages wait"):
        sue.publish("jobs", "4", PERSISTENT)
    joe = worker(node, "joe/1", qos=PERSISTENT, acknowledging=False, callback=STAYS)
    joe.answer(joe.take(1)[0])
    assert texts(joe.take(1)) == ["2"]
    sue.publish("jobs", "4", PERSISTENT)
    back = login(node.restart(), "joe/1")
    assert texts(back.take(3) + back.drain()) == ["2", "3", "4"]


def test_consumers_at_several_nodes_share_a_queue(cluster):
    nodes = start_pair(cluster, {"MsgDistributorPlugin/defaultPlugin": "ConsumableQueue,1.0"})
    topic, sent = key("jobs", domain="NEWS"), [str(number) for number in range(40)]
    workers = [worker(node, "joe", topic) for node in nodes]
    sue = login(nodes[1], "sue")
    sue.call("publish", b"".join(unit("", topic, text) for text in sent))
    assert sorted(sum(consumed(sue, topic, workers), []), key=int) == sent


def test_a_message_that_is_acknowledged_while_its_master_is_away_does_not_come_again(cluster):
    heron, frodo = start_pair(cluster)
    topic, sue = key("jobs", domain="NEWS"), login(frodo, "sue")
    make_queue(sue, topic)
    for text in "12":
        sue.publish(topic, text, PERSISTENT)
    joe = worker(frodo, "joe", topic, acknowledging=False)
    [first] = joe.take(1)
    heron.kill()
    frodo.wait_for_link(heron, "down")
    joe.answer(first)
    joe.acknowledging = True
    heron.start()
    frodo.wait_for_link(heron)
    assert consumed(sue, topic, [joe]) == [["2"]]


def test_a_slave_finds_an_empty_topic_that_is_configured_at_its_master(cluster):
    joe, command = login(start_pair(cluster)[1]), "__cmd:topic/{}/?numOfHistoryEntries"
    make_queue(joe, key("jobs", domain="NEWS"))
    assert texts(joe.get(key(command.format("jobs"), domain="NEWS"))) == ["0"]
    with pytest.raises(Refused, match="there is no topic"):
        joe.get(key(command.format("other"), domain="NEWS"))


def test_without_duplicates_a_repeated_subscription_is_counted(node):
    joe = login(node, qos=SINGLE)
    joe.publish("t", "0")
    first = joe.subscribe("t")
    assert [joe.subscribe("t", f"<subscribe id='__subId:joe-{n}'/>") for n in (1, 2)] == [first] * 2
    for text, by in (("1", first), ("2", "t"), ("3", first)):
        assert joe.unsubscribe(by) == [first]
        joe.publish("t", text)
    assert texts(joe.drain()) == ["0", "1", "2"]


def test_a_chosen_id_may_come_again(node):
    joe, chosen = login(node), "<subscribe id='__subId:joe-x'/>" + prop("_bounce:mine", "7")
    joe.publish("a", "old")
    replies = [joe.call("subscribe", unit(chosen, oid))[0] for oid in "aab"]
    assert [(it.state, it.properties) for it in replies] == [("OK", {"mine": b"7"})] * 3
    for oid in "ab":
        joe.publish(oid, oid)
    assert texts(joe.drain()) == ["old", "old", "a", "b"]
    assert joe.unsubscribe("__subId:joe-x") == ["__subId:joe-x"] * 2


def test_a_repeated_xpath_subscription_sends_no_initial_update(node):
    joe = login(node)
    joe.publish("t", "x")
    body = unit("<multiSubscribe>false</multiSubscribe>", xpath("//key"))
    assert [joe.call("subscribe", body)[0].state for _ in range(2)] == ["OK", "WARNING"]
    assert texts(joe.drain()) == ["x"]


def test_newest_only_skips_what_a_topic_has_superseded(node):
    joe, sue = login(node, "joe/1", callback=STAYS), login(node, "sue")
    joe.subscribe(xpath("//key"), prop("__newestOnly", "true") + PERSISTENT)
    joe.leave()
    for oid, text in ("a1", "b2", "a3"):
        sue.publish(oid, text, PERSISTENT)
    assert node.stop() == 0
    login(node.start(), "sue").publish("b", "4")
    back = login(node, "joe/1")
    assert texts(back.take(2) + back.drain()) == ["3", "4"]


TRUE = """size > 3 AND town LIKE 'B%'; size >= 5; size => 5; -size + 2 * (3 + 1) = 3; size / 2 = 2.5
text = '7'; text <> 7; size != 4; size between 5 and 6; town IN ('Rome', 'Bärn'); size NOT IN (1, 2)
town LIKE 'B_rn'; town NOT LIKE 'B.%'; town REGEX 'B.*n'; none IS NULL; size IS NOT NULL; ok
NOT size < 5; none = 1 OR size = 5; quote = 'it''s'; big = 9007199254740993; size < 1e1
none <> 1; NOT none = 1; none NOT LIKE 'B%'; NOT (size = 5 AND none > 1); nan <> 1"""
FALSE = """text = 7; size = '5'; none = none; none < 1; none LIKE '%'; size NOT BETWEEN 1 AND 9
town REGEX 'B'; size / 0 = 1; size = 5 AND none = 1; NOT ok; town < 'A'; big = 9007199254740992
nan = 1; nan >= 1; nan BETWEEN 1 AND 2"""
BAD = ["", "size >", "(size = 1", "town LIKE B", "'open", "a = 1 b", "a NOT 1", "(" * 500 + "1"]


def test_sql92_conditions(node):
    def sql(condition):
        return f"<filter type='Sql92Filter' version='1.0'><![CDATA[{condition}]]></filter>"

    joe = login(node)
    joe.subscribe("t", sql("size > 3"))
    joe.publish("t", "small", prop("size", 2, "int"))
    qos = prop("size", 5, "int") + prop("town", "Bärn") + prop("text", 7) + prop("quote", "it's")
    qos += prop("nan", "NaN", "double")
    joe.publish("t", "x", qos + prop("ok", "true", "boolean") + prop("big", 2**53 + 1, "long"))
    assert texts(joe.drain()) == ["x"]
    for conditions, found in ((TRUE, ["x"]), (FALSE, [])):
        for condition in conditions.replace("\n", ";").split(";"):
            assert texts(joe.get("t", sql(condition))) == found, condition
    for condition in BAD:
        with pytest.raises(Refused, match="^user.illegalArgument.*Sql92Filter"):
            joe.get("t", sql(condition))


RULES = """<msgDispatch defaultStatus='fibre'><onStatus oid='line' content='fibre'/>\
<onStatus oid='line' content='radio' defaultAction='destroy'>\
<action do='send' ifPriority='8-9'/><action do='queue' ifPriority='3-7'/></onStatus>\
<onStatus oid='line' content='down' defaultAction='queue,notifySender'/>\
<onStatus connectionState='polling' defaultAction='queue'><action do='destroy' ifPriority='0'/>\
</onStatus></msgDispatch>"""
PLUGIN = "dispatchPlugin='Priority,1.0'"


@pytest.fixture
def ruled(cluster):
    return cluster.start(properties=f"PriorizedDispatchPlugin/config[Priority,1.0]={RULES}\n")


def publish_all(client, *texts, oid="t"):
    """Each text starts with its priority."""
    for text in texts:
        client.publish(oid, text, f"<priority>{text[0]}</priority>")


def test_the_priority_plugin_follows_the_status(ruled):
    sue = login(ruled, "sue")
    sue.publish("line", "radio")
    joe = worker(
        ruled, "joe", xpath("//key[@oid!='line']"), callback=PLUGIN, queue="maxEntries='2'"
    )
    plain = worker(ruled, "ann", "t")
    publish_all(sue, "2", "3a", "7", "3b", "8")
    publish_all(sue, "1", oid="_own")
    assert texts(joe.take(2) + joe.drain()) == ["8", "1"]
    assert len(plain.drain()) == 5
    sue.publish("line", "unheard of")
    assert texts(joe.take(3) + joe.drain()) == ["7", "3a", "3b"]


def test_the_plugin_tells_the_sender_and_has_rules_for_an_absent_session(ruled):
    sue, joe = login(ruled, "sue"), worker(ruled, "joe/1", "t", callback=f"{PLUGIN} {STAYS}")
    sue.publish("line", "down")
    publish_all(sue, "5")
    [notice] = sue.take(1)
    assert (notice.oid, notice.content, notice.state) == ("t", b"", "queue,notifySender")
    joe.leave()
    sue.publish("line", "fibre")
    publish_all(sue, "0", "6")
    back = login(ruled, "joe/1", callback=PLUGIN)
    assert texts(back.take(2) + back.drain()) == ["6", "5"]


@pytest.mark.parametrize("prefix", ["", "dispatch/callback/"])
def test_the_plugin_can_be_every_sessions_default(cluster, prefix):
    settings = {f"{prefix}DispatchPlugin/defaultPlugin": "Priority,1.0"}
    settings["PriorizedDispatchPlugin/config"] = "<msgDispatch defaultAction='destroy'/>"
    joe = login(cluster.start(settings=settings), callback="dispatchPlugin='undef'")
    for oid in ("t", "_t"):
        joe.publish(oid, oid, to(joe.name))
    assert texts(joe.drain()) == ["_t"]
