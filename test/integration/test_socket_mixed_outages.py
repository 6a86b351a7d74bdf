"""What a slave of a scripted xmlBlaster master, `old`, keeps through cuts, kills and refusals."""

import itertools

import pytest

import mqtt_client
from socket_client import PERSISTENT, STAYS, login, texts, unit
from support import BlasterError
from xmlblaster_peer import NEWS, start_slave, subscribe


@pytest.mark.parametrize("resumed", [True, False])
def test_writes_wait_for_the_master_and_subscriptions_come_back(cluster, peer, resumed):
    frodo, old = start_slave(cluster, peer)
    joe = login(frodo)
    subscription = subscribe(joe, old, values=old.message("t", "first")).subscription
    joe.take(1)
    old.drop()
    frodo.wait_for_link("old", "down")
    assert joe.publish(NEWS, "queued", PERSISTENT).value("state", "info") == "QUEUED"

    old = peer.accept()
    old.welcome_node(resumed)
    calls = {}
    while len(calls) < (1 if resumed else 3):
        call = old.expect(None)
        calls[call.frame.method] = call
        old.reply(call, b"" if call.frame.method == "get" else unit())
    assert calls["publish"].content == b"queued"
    old.result(old.update(calls.get("subscribe", call).subscription or subscription, "t", "next"))
    [update] = joe.take(1)
    assert (update.content, "__gap" in update.properties) == (b"next", not resumed)


def test_a_persistent_session_gets_what_the_master_kept_while_the_slave_was_down(cluster, peer):
    frodo, old = start_slave(cluster, peer)
    subscription = subscribe(
        login(frodo, "joe/1", callback=STAYS), old, qos=PERSISTENT
    ).subscription
    frodo.restart()
    old = peer.accept()
    old.welcome_node(resumed=True)
    waited = old.update(subscription, "t", "kept", PERSISTENT)
    old.serve("subscribe", unit(f"<subscribe id='{subscription}'/>"))
    old.serve("get")
    old.result(waited)
    assert texts(login(frodo, "joe/1").take(1)) == ["kept"]
    old.update("__subId:frodo-forgotten", "other", "")
    assert old.expect("unSubscribe").oid == "__subId:frodo-forgotten"


def play_backlog(peer, subscription, backlog, value):
    """Plays the master that has kept those updates for a restarted slave. Returns its end."""
    old = peer.accept()
    old.welcome_node(resumed=True)
    qos = f"{PERSISTENT}<subscribe id='{subscription}'/>"
    updates = {text: old.message("t", text, qos) for text in backlog}
    calls = (old.request("update", update) for update in updates.values())
    first = list(itertools.islice(calls, 1))
    old.serve("subscribe", unit(f"<subscribe id='{subscription}'/>"))
    old.serve("get", updates.get(value, b""))
    for call in itertools.chain(first, calls):
        old.result(call)
    return old


def test_an_update_that_the_slave_has_answered_survives_its_kill(cluster, peer):
    frodo, old = start_slave(cluster, peer)
    joe = login(frodo, "joe/1", callback=STAYS)
    subscription = subscribe(joe, old, qos=PERSISTENT).subscription
    joe.drop()
    for text in "abc":
        old.result(old.update(subscription, "t", text, PERSISTENT))
    frodo.restart()
    old = play_backlog(peer, subscription, ["d"], None)
    assert texts(login(frodo, "joe/1").drain()) == list("abcd")


def absent_subscriber(frodo, old):
    """Leaves a persistent session with a short queue. Returns its subscription's id at `old`."""
    joe = login(frodo, "joe/1", callback=STAYS, queue="maxEntries='2'")
    subscription = subscribe(joe, old, qos=PERSISTENT).subscription
    joe.leave()
    return subscription


def gaps_in(updates):
    return [it.content.decode() for it in updates if "__gap" in it.properties]


@pytest.mark.parametrize("resumed", [True, False])
def test_updates_that_found_a_full_queue_survive_the_slaves_kill(cluster, peer, resumed):
    frodo, old = start_slave(cluster, peer)
    subscription = absent_subscriber(frodo, old)
    sent = [f"{number} {'x' * 20_000}" for number in range(40)]
    for text in sent:
        old.result(old.update(subscription, "t", text, PERSISTENT))
    frodo.restart()
    if resumed:
        old = play_backlog(peer, subscription, ["later"], "later")
    else:
        old = peer.accept()
        old.welcome_node()
        old.serve_subscription(old.message("t", "later"))
    updates = login(frodo, "joe/1").take(len(sent) + 1)
    assert texts(updates) == [*sent, "later"]
    assert gaps_in(updates) == ([] if resumed else ["later"])


@pytest.mark.parametrize("qos", [PERSISTENT, ""])
def test_a_session_is_told_of_updates_that_the_log_no_longer_has(cluster, peer, qos):
    frodo, old = start_slave(cluster, peer, settings={"log/maxMessages": 5})
    subscription = absent_subscriber(frodo, old)
    for number in range(30):
        old.result(old.update(subscription, "t", str(number), PERSISTENT if number < 10 else qos))
    frodo.restart()
    old = play_backlog(peer, subscription, ["last"], None)
    joe, updates = login(frodo, "joe/1"), []
    while texts(updates[-1:]) != ["last"]:
        updates += joe.take(1)
    assert len(updates) < 15 and len(gaps_in(updates)) == 1


def test_a_large_update_ahead_of_the_answer_to_the_login_is_kept(cluster, peer):
    frodo, old = start_slave(cluster, peer, settings={"limits/messageBytes": 100_000})
    joe, text = login(frodo), "x" * 20_000_000
    subscription = subscribe(joe, old).subscription
    old.drop()
    old = peer.accept()
    early = old.update(subscription, "t", text, PERSISTENT)
    old.welcome_node(resumed=True)
    old.result(early)
    assert [len(it.content) for it in joe.take(1)] == [len(text)]


@pytest.mark.parametrize("oid, size", [("t" * 5000, 1), ("t", 66 << 20)], ids=["oid", "size"])
def test_an_update_that_cannot_be_read_is_a_gap(cluster, peer, oid, size):
    frodo, old = start_slave(cluster, peer, settings={"limits/messageBytes": 100_000})
    subscription, sue = absent_subscriber(frodo, old), login(frodo, "sue")
    sue.subscribe(NEWS)
    for update in [*(("t", text) for text in "abcde"), (oid, "x" * size), ("t", "f")]:
        old.result(old.update(subscription, *update, PERSISTENT))
    assert gaps_in(sue.take(6)) == ["f"]
    frodo.restart()
    old = play_backlog(peer, subscription, [], None)
    updates = login(frodo, "joe/1").take(6)
    assert (texts(updates), len(gaps_in(updates))) == (list("abcdef"), 1)


def test_an_update_whose_answer_the_master_has_missed_comes_once(cluster, peer):
    frodo, old = start_slave(cluster, peer)
    subscription = absent_subscriber(frodo, old)
    old.result(old.update(subscription, "t", "a", PERSISTENT))
    frodo.restart()
    old = play_backlog(peer, subscription, "ab", "b")
    assert texts(login(frodo, "joe/1").drain()) == list("ab")


def test_a_slave_with_a_full_disk_leaves_a_persistent_update_with_the_master(cluster, peer):
    frodo, old = start_slave(cluster, peer, settings={"store/maxBytes": 4 << 20})
    joe, browser = login(frodo), frodo.client()
    subscription = subscribe(joe, old).subscription
    with pytest.raises(BlasterError, match="^full"):
        while True:
            browser.call("enqueue", queue="q", data="x" * 100_000)
    old.result(old.update(subscription, "t", "volatile"))
    waiting = old.update(subscription, "t", "persistent", PERSISTENT)
    assert texts(joe.take(1)) == ["volatile"]
    frodo.status()
    assert old.drain() == joe.drain() == [] and not old.has_result(waiting)
    browser.call("purge", queue="q", state="ready")
    old.result(waiting)
    assert texts(joe.take(1)) == ["persistent"]


def test_a_subscriber_that_resumes_is_told_that_nobody_subscribed_meanwhile(cluster, peer):
    frodo, old = start_slave(cluster, peer)
    browser, wanted = frodo.client(), {"sub": "s", "domain": "NEWS", "topic": "t"}
    browser.request("subscribe", **wanted)
    old.result(old.update(old.serve_subscription().subscription, "t", "seen"))
    seen = browser.event("message")
    browser.close()
    old.serve("unSubscribe")

    browser = frodo.client()
    browser.request("subscribe", **wanted, after=[{"log": seen["log"], "seq": seen["seq"]}])
    old.serve_subscription(old.message("t", "published meanwhile"))
    assert browser.event("gap")["reset"]
    assert browser.event("message")["data"] == "published meanwhile"


def call_with_four_writes(frodo, old):
    """Returns the messages of a `publish` that the slave is waiting for an answer to."""
    browser = frodo.client()
    write = {"op": "publish", "domain": "NEWS", "topic": "t"}
    calls = browser.request_all([write | {"data": text} for text in "0abcd"])
    browser.call("publish", topic="local", data="")  # Its commit is behind those of the others.
    assert texts(old.serve_publishes()) == ["0"]
    messages = old.expect_publishes()
    assert texts(messages) == list("abcd")
    return browser, calls[1:], messages


@pytest.mark.parametrize("killed", [False, True])
def test_writes_whose_answer_is_lost_are_not_published_again(cluster, peer, killed):
    frodo, old = start_slave(cluster, peer)
    _, _, messages = call_with_four_writes(frodo, old)
    old.drop()
    frodo.wait_for_link("old", "down")
    login(frodo).publish(NEWS, "e", PERSISTENT)
    if killed:
        frodo.kill()
        peer.drop_waiting()
        frodo.start()
    old = peer.accept()
    old.welcome_node(resumed=True)
    old.serve_history(messages[:2])
    again = []
    while len(again) < 3:
        again += old.serve_publishes()
    assert texts(again) == list("cde")


def test_a_refusal_of_a_call_with_several_writes_reaches_only_its_own(cluster, peer):
    frodo, old = start_slave(cluster, peer)
    browser, calls, messages = call_with_four_writes(frodo, old)
    old.refuse(messages[0], "resource.exhaust")
    old.serve_history(messages[:2])
    [refused] = old.expect_publishes()
    old.refuse(refused, "resource.exhaust")
    assert texts([refused, *old.serve_publishes()]) == list("cd")
    assert [browser.reply(it).get("code") for it in calls] == [None, None, "full", None]


def test_a_write_that_erases_its_topic_is_done_only_with_the_erase(cluster, peer):
    frodo, old = start_slave(cluster, peer)
    sensor = mqtt_client.connect(frodo)
    for id, oid in enumerate(["refused", "t"], 1):
        sensor.send(sensor.publish_packet(f"NEWS/{oid}", b"", 1, id, retain=True))
    old.refuse(old.expect("publish"), "user.publish.readonly")
    assert [old.serve("publish", unit()).oid, old.expect("erase").oid] == ["t", "t"]
    old.drop()
    old = peer.accept()
    old.welcome_node(resumed=True)
    assert [old.serve("publish", unit()).oid, old.serve("erase").oid] == ["t", "t"]


def test_the_masters_backlog_comes_once_and_in_order_though_it_holds_the_value(cluster, peer):
    frodo, old = start_slave(cluster, peer)
    joe = login(frodo, "joe/1", callback=STAYS)
    subscription = subscribe(joe, old, qos=PERSISTENT).subscription
    frodo.restart()
    early = login(frodo, "ann")
    early.subscribe(NEWS)
    old = play_backlog(peer, subscription, "abc", "c")
    assert texts(early.drain()) == texts(login(frodo, "joe/1").drain()) == list("abc")
    late = login(frodo, "sue")
    late.subscribe(NEWS)
    assert texts(late.take(1)) == ["c"]
