"""SOCKET sessions: their life, their callback queue, point-to-point, and restarts."""

import pytest

from socket_client import (
    PERSISTENT,
    STAYS,
    Refused,
    SocketClient,
    key,
    login,
    prop,
    texts,
    to,
    unit,
    xpath,
)
from support import wait_until


def is_alive(node, session):
    other = SocketClient(node)
    other.secret = session.secret
    try:
        other.get("t")
    except Refused as refusal:
        assert "accessDenied" in str(refusal)
        return False
    return True


def test_a_session_ends_with_its_socket_unless_it_asks_to_stay(node):
    brief, patient = login(node), login(node, callback="retries='2' delay='100'")
    staying = login(node, callback=STAYS)
    for client in (brief, patient, staying):
        client.leave()
    assert not is_alive(node, brief)
    wait_until(lambda: not is_alive(node, patient), "the retries to run out")
    assert is_alive(node, staying)


def test_an_idle_session_times_out(node):
    joe = login(node, session="timeout='200'", callback=STAYS)
    joe.wait_closed()
    assert not is_alive(node, joe)


def test_max_sessions_is_refused_and_clear_sessions_makes_room(node):
    first = [login(node, session="maxSessions='2'") for _ in range(2)]
    with pytest.raises(Refused, match="^user.configuration.maxSession"):
        login(node, session="maxSessions='2'")
    last = login(node, session="maxSessions='2' clearSessions='true'")
    assert [is_alive(node, client) for client in (*first, last)] == [False, False, True]


def test_disconnect_can_clear_the_other_sessions_and_closes_the_socket(node):
    one, other, sue = login(node), login(node), login(node, "sue")
    one.disconnect("<clearSessions/>")
    one.wait_closed()
    assert [is_alive(node, client) for client in (one, other, sue)] == [False, False, True]


def test_taking_over_closes_the_old_socket_and_repeats_the_unacknowledged(node):
    old, sue = login(node, "joe/1"), login(node, "sue")
    old.subscribe("t")
    old.acknowledging = False
    sue.publish("t", "in flight", "<priority>MIN</priority>")
    old.take(1)
    sue.publish("t", "urgent", "<priority>MAX</priority>")
    new = login(node, "joe/1")
    assert (new.reconnected, new.secret) == (True, old.secret)
    assert texts(new.take(2)) == ["in flight", "urgent"]
    old.wait_closed()


def test_a_secret_resumes_only_its_own_login_and_can_be_required(node):
    joe = login(node, callback=STAYS)
    proof = f"sessionId='{joe.secret}'"
    assert not login(node, "sue", session=proof).reconnected
    assert login(node, session=proof).name == joe.name

    guarded = login(node, "joe/1", session="reconnectSameClientOnly='true'")
    with pytest.raises(Refused, match="^user.configuration.identicalClient"):
        login(node, "joe/1")
    assert login(node, "joe/1", session=f"sessionId='{guarded.secret}'").reconnected


def test_an_absent_session_misses_nothing_beyond_its_queue_size(node):
    away, sue = login(node, "joe/1", callback=STAYS, queue="maxEntries='10'"), login(node, "sue")
    away.subscribe("t")
    away.leave()
    sent = [str(number) for number in range(1500)]
    sue.call("publish", b"".join(unit("", "t", text) for text in sent))
    assert texts(login(node, "joe/1", burst="maxEntries='50'").take(len(sent))) == sent


def test_a_refused_update_becomes_a_dead_message_and_delivery_goes_on(node):
    joe, sue = login(node), login(node, "sue")
    sue.subscribe("__sys__deadMessage")
    joe.subscribe("t")
    joe.acknowledging = False
    for text in ("poison", "next"):
        sue.publish("t", text)
    joe.answer(joe.take(1)[0], "user.update.error")
    assert texts(joe.take(1)) == ["next"]
    [dead] = sue.take(1)
    told = {name: value.decode() for name, value in dead.properties.items()}
    assert (dead.content, told["__oid"], told["__receiver"]) == (b"poison", "t", joe.name)
    assert "user.update.error" in told["__deadMessageReason"]


def test_a_communication_error_repeats_the_update_and_holdback_stops_delivery(node):
    joe = login(node, "joe/1", callback=STAYS + " delay='10'")
    joe.subscribe("t")
    joe.acknowledging = False
    joe.publish("t", "x")
    joe.answer(joe.take(1)[0], "communication.noConnection")
    joe.answer(joe.take(1)[0], "user.update.holdback")
    joe.publish("t", "y")
    assert joe.drain() == []
    assert login(node, "joe/1", callback="dispatcherActive='false' " + STAYS).drain() == []
    assert texts(login(node, "joe/1").drain()) == ["x", "y"]


def test_a_callback_can_ask_for_oneway_bursts(node):
    joe = login(node, callback="oneway='true'", burst="maxEntries='3' collectTime='20'")
    joe.subscribe("t")
    joe.call("publish", unit("", "t") * 4)
    frames = [(it.frame.method, it.value("queue", "index")) for it in joe.take(4)]
    assert frames == [("updateOneway", index) for index in "0120"]


def test_a_message_to_a_login_reaches_all_its_sessions_and_the_topics_subscribers(node):
    joes, fan, sue = [login(node), login(node)], login(node, "fan"), login(node, "sue")
    fan.subscribe("t")
    sue.publish("t", "private", to("client/joe") + "<subscribable>false</subscribable>")
    reply = sue.publish("t", "open", to("/node/heron/client/joe"))
    for joe in joes:
        private, shared = joe.take(2)
        assert (private.content, private.qos.findtext("destination")) == (b"private", "client/joe")
        assert shared.value("rcvTimestamp", "nanos") == reply.value("rcvTimestamp", "nanos")
    assert texts(fan.drain()) == ["open"]
    assert sue.get("t") == []


def test_a_refused_point_to_point_message_reaches_nobody(node):
    joe, sue = login(node), login(node, "sue")
    shy = login(node, "shy", qos="<ptp>false</ptp>")
    slow = login(node, "slow", queue="maxEntries='1'")
    for _ in range(2):  # As in xmlBlaster, a queue takes one more than its maxEntries.
        sue.publish("t", "fills the queue", to(slow.name))
    refusals = {shy.name: "user.ptp.denied", "nobody": "user.ptp.unknownDestination"}
    for name, code in (refusals | {slow.name: "resource.overflow.queue.entries"}).items():
        with pytest.raises(Refused, match="^" + code):
            sue.publish("t", "x", to(joe.name) + to(name))
    assert joe.drain() == []


def test_a_waiting_message_stays_in_the_inbox_until_a_session_acknowledges_it(node):
    login(node, "sue").publish("t", "wait for me", to("joe", wait=True))
    careless = SocketClient(node)
    careless.acknowledging = False
    assert texts(careless.connect("joe").take(1)) == ["wait for me"]
    careless.leave()
    careful = login(node)
    assert texts(careful.take(1)) == ["wait for me"]
    careful.disconnect()
    last = login(node)
    login(node, "sue").publish("t", "next", to("joe", wait=True))
    assert texts(last.take(1) + last.drain()) == ["next"]


def test_a_session_and_a_websocket_inbox_of_one_user_share_its_messages(node):
    session, inbox = login(node), node.client("joe")
    inbox.call("inbox")
    sent = [str(number) for number in range(20)]
    node.client().call_all(
        {"op": "send", "to": "client/joe", "topic": "t", "data": n} for n in sent
    )
    got = []

    def gather():
        got.extend(texts(session.drain()) + [event["data"] for event in inbox.drain()])
        return len(got) >= len(sent)

    wait_until(gather, "the messages")
    gather()
    assert sorted(got, key=int) == sent


def test_a_persistent_session_and_its_waiting_messages_survive_kill_9(node):
    sue = login(node, "sue")
    sue.publish("a", "initial", PERSISTENT)
    joe = login(node, "joe/1", qos=PERSISTENT, callback=STAYS + " dispatcherActive='false'")
    exact, wide = joe.subscribe("a", PERSISTENT), joe.subscribe(xpath("//b"), PERSISTENT)
    joe.subscribe("forgotten")
    joe.leave()
    sue.publish("a", "1", PERSISTENT)
    sue.publish(key("b", "<b/>", domain="NEW"), "2", PERSISTENT)
    sue.publish("c", "3", PERSISTENT + to("joe/1"))
    sue.publish("a", "4", PERSISTENT)
    node.restart()

    back = login(node, "joe/1", callback=STAYS)
    assert (back.reconnected, back.secret) == (True, joe.secret)
    assert back.welcome.qos.findtext("instanceId") != joe.welcome.qos.findtext("instanceId")
    back.publish("forgotten")
    back.publish("a", "5")
    got = [(update.content.decode(), update.subscription) for update in back.take(6) + back.drain()]
    ids = (exact, exact, wide, "__subId:PtP", exact, exact)
    assert got == list(zip(("initial", "1", "2", "3", "4", "5"), ids))


def test_kill_9_loses_no_persistent_message_that_waits_in_the_log(node):
    joe = login(node, "joe/1", qos=PERSISTENT, callback=STAYS, queue="maxEntries='10'")
    joe.subscribe("t", PERSISTENT)
    joe.leave()
    sent = [str(number) for number in range(600)]
    for part in (sent[:300], sent[300:]):
        login(node, "sue").call("publish", b"".join(unit(PERSISTENT, "t", text) for text in part))
        node.restart()
    back = login(node, "joe/1", burst="maxEntries='50'")
    assert texts(back.take(len(sent)) + back.drain()) == sent


def test_a_subscription_that_finds_no_room_at_a_start_keeps_its_place(node):
    joe = login(node, "joe/1", qos=PERSISTENT, callback=STAYS, queue="maxEntries='1'")
    sent = [f"{topic}{number}" for topic in "ab" for number in range(5)]
    for topic in "ab":
        joe.subscribe(topic, PERSISTENT)
    joe.leave()
    login(node, "sue").call("publish", b"".join(unit(PERSISTENT, text[0], text) for text in sent))
    node.settings["limits/subscriptions"] = 1
    node.restart()
    node.wait_for_log("has to wait")
    node.stop()
    node.settings["limits/subscriptions"] = 2
    node.start()
    assert sorted(texts(login(node, "joe/1").take(len(sent)))) == sent


def test_what_was_acknowledged_unsubscribed_or_disconnected_stays_so(node):
    joe, gone = login(node, "joe/1", callback=STAYS), login(node, "joe/2", qos=PERSISTENT)
    joe.subscribe("kept", PERSISTENT)
    dropped = joe.subscribe("dropped", PERSISTENT)
    joe.publish("kept", "seen", PERSISTENT)
    joe.take(1)
    joe.unsubscribe(dropped)
    gone.disconnect()
    node.restart()

    assert not login(node, "joe/2").reconnected
    back = login(node, "joe/1")
    for oid in ("dropped", "kept"):
        back.publish(oid, oid)
    assert texts(back.take(1) + back.drain()) == ["kept"]


def test_a_clean_stop_keeps_a_connected_persistent_session(node):
    joe = login(node, "joe/1", qos=PERSISTENT)
    joe.subscribe("t", PERSISTENT)
    assert node.stop() == 0
    node.start()
    login(node, "sue").publish("t", "x")
    assert texts(login(node, "joe/1").take(1)) == ["x"]


def test_persistent_messages_for_absent_addressees_survive_kill_9(node):
    sue = login(node, "sue")
    for name in ("joe/7", "ann"):
        sue.publish("t", name, PERSISTENT + to(name, wait=True))
    node.restart()
    for name in ("joe/7", "ann"):
        client = login(node, name)
        assert (client.reconnected, texts(client.take(1))) == (False, [name])


def test_calls_are_served_while_the_queue_is_full_of_unacknowledged_updates(node):
    joe = login(node, queue="maxEntries='1'")
    joe.subscribe("t")
    joe.acknowledging = False
    joe.publish("t", "x")
    [update] = joe.take(1)
    assert texts(joe.get("t")) == ["x"]
    login(node, "sue").publish("other", "direct", to(joe.name))
    joe.answer(update)
    assert texts(joe.take(1)) == ["direct"]


def test_point_to_point_waits_for_sessions_that_cannot_take_it_yet(node):
    sue = login(node, "sue")
    deaf, shy = login(node, "joe/1", callback=None), login(node, "ann", qos="<ptp>false</ptp>")
    sue.publish("t", "session", to(deaf.name))
    sue.publish("t", "login", to("ann"))
    assert texts(login(node, "joe/1").take(1)) == ["session"]
    assert (texts(login(node, "ann").take(1)), shy.drain()) == (["login"], [])


@pytest.mark.parametrize("name", ["joe", "joe/1"])
def test_point_to_point_waits_behind_a_message_that_was_told_to(node, name):
    sue = login(node, "sue")
    sue.publish("t", "1", to(name, wait=True))
    sue.publish("t", "2", to(name))
    assert texts(login(node, name).take(2)) == ["1", "2"]


def test_point_to_point_is_dropped_where_the_sender_or_the_addressee_says_so(node):
    sue, ann = login(node, "sue"), login(node, "ann")
    silently = prop("_user.ptp.unknownDestination.ignoreSilently", "true")
    sue.publish("t", "x", to("nobody") + to("ann") + to("joe/1", wait=True) + silently)
    assert texts(ann.take(1)) == ["x"]
    assert login(node, "joe/1", qos="<ptp>false</ptp>").drain() == []


@pytest.mark.parametrize("stop", ["kill", "stop"])
def test_an_unacknowledged_update_survives_a_stop_even_if_its_subscription_does_not(node, stop):
    joe, sue = login(node, "joe/1", qos=PERSISTENT), login(node, "sue")
    joe.subscribe("t")
    joe.acknowledging = False
    sue.call("publish", unit(PERSISTENT, "t", "1") + unit(PERSISTENT, "t", "2"))
    getattr(node, stop)()
    login(node.start(), "sue").publish("t", "too late", PERSISTENT)
    back = login(node.restart(), "joe/1")
    assert texts(back.take(2) + back.drain()) == ["1", "2"]
    assert back.unsubscribe("t") == []


def test_a_login_is_refused_for_no_sessions_or_for_a_plugin_that_is_not_offered(node):
    with pytest.raises(Refused, match="^user.configuration.maxSession"):
        login(node, session="maxSessions='0'")
    ldap = "<securityService type='ldap'><user>joe</user><passwd>x</passwd></securityService>"
    with pytest.raises(Refused, match="^user.security.authentication.accessDenied.*ldap"):
        SocketClient(node).call("connect", unit(ldap))
