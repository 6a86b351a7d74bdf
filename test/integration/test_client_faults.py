"""One set of scenarios, which the C++, JavaScript and Python clients must all get through alike."""

import contextlib
import os
import time

import pytest

from client_drivers import COMMANDS, Driver
from support import Client, blaster, wait_until

SECRET = "a secret of thirty-two bytes, or more"


@pytest.fixture
def drivers():
    started = []
    yield started
    for driver in started:
        driver.kill()


@pytest.fixture(params=COMMANDS)
def connect(request, drivers):
    def start(*places, **options):
        drivers.append(Driver(request.param, *(place.url for place in places), **options))
        drivers[-1].call("status")
        return drivers[-1]

    return start


@pytest.fixture
def line(cluster, node):
    return cluster.proxy(node.id)


def numbers(start, end):
    return [str(number) for number in range(start, end)]


def publish(client, payloads, topic="t"):
    client.call_all([{"op": "publish", "topic": topic, "data": data} for data in payloads])


def blink(line):
    line.cut()
    line.heal()


def lose_the_replies(node, line, send):
    """The node reads the requests only when their connection has broken."""
    node.pause()
    before = line.bytes_up
    sent = send()
    wait_until(lambda: line.bytes_up > before, "the requests to pass")
    blink(line)
    node.resume()
    return sent


def values(node, topic):
    return {it["topic"]: it["data"] for it in node.post("get", topic=topic).json["messages"]}


# Writes


def test_writes_take_effect_once_and_in_order_through_lost_replies_and_a_crash(node, line, connect):
    client = connect(line)

    def enqueue(start):
        return [client.ask("enqueue", queue="q", data=data) for data in numbers(start, start + 50)]

    ids = lose_the_replies(node, line, lambda: enqueue(0)) + enqueue(50)
    node.restart()
    ids += enqueue(100)
    jobs = [client.answer(id)["job"] for id in ids]
    stored = node.post("peek", queue="q", limit=1000).json["jobs"]
    assert [(job["job"], job["data"]) for job in stored] == list(zip(jobs, numbers(0, 150)))


@pytest.mark.parametrize(
    "op, fields",
    [
        ("erase", {"topic": "t"}),
        ("purge", {"queue": "q", "state": "dead"}),
        ("unsubscribe", {"durable": "d", "domain": ""}),
        ("fail", {"receipt": "of no job"}),
    ],
    ids=["erase", "purge", "unsubscribe", "fail"],
)
def test_what_a_repeat_could_harm_is_reported_as_perhaps_done(node, line, connect, op, fields):
    client = connect(line)
    id = lose_the_replies(node, line, lambda: client.ask(op, **fields))
    assert client.answer(id)["code"] == "timeout"


def test_a_write_that_never_left_is_reported_as_not_done(node, line, connect):
    client = connect(line, timeout=500)
    line.cut()
    client.answer(client.ask("ping"))
    assert client.answer(client.ask("publish", topic="t", data="x"))["code"] == "unavailable"
    line.heal()
    wait_until(lambda: client.answer(client.ask("ping"))["op"] == "ok")
    assert values(node, "t") == {}


# Subscriptions


def test_a_subscription_gets_each_message_once_through_another_url_and_a_crash(node, line, connect):
    publish(node.client(), ["0"])
    client = connect(line, node)
    client.call("subscribe", sub="s", topic="t")
    publish(node.client(), numbers(1, 100))
    line.cut()
    publish(node.client(), numbers(100, 200))
    node.restart()
    publish(node.client(), numbers(200, 300))
    assert client.seen(300) == numbers(0, 300)


def test_a_subscriber_is_told_whose_log_is_gone(node, connect):
    client = connect(node)
    client.call("subscribe", sub="s", topic="t")
    node.post("publish", domain="NEWS", topic="t", data="old")
    client.seen(1)
    node.wipe()
    publish(node.start().client(), ["new"])
    gaps = [(it["domain"], it["reset"]) for it in client.events(3) if it["op"] == "gap"]
    assert gaps[0] == ("NEWS", True)
    wait_until(lambda: client.seen(3)[-1] == "new")


def test_acks_from_a_history_that_is_lost_hold_up_no_later_ones(node, line, connect):
    client = connect(line)
    client.call("subscribe", sub="s", domain="", topic="t", durable="d")

    def ack(event):
        client.call("ack", sub="s", log=event["log"], seq=event["seq"])

    publish(node.client(), ["a", "b"])
    first, second = client.events(2)
    line.cut()
    ack(first)
    node.wipe()
    node.start()
    line.heal()
    assert client.seen(3)[2] == "gap"
    ack(second)
    publish(node.client(), ["c", "d", "e", "f"])
    wait_until(lambda: client.seen(3)[-1] == "f")
    last = client.events(3)[-1]
    ack(last)
    wait_until(lambda: node.post("list", kind="durables").json["items"][0]["seq"] == last["seq"])


def test_a_subscription_that_the_node_will_not_take_again_ends_with_its_reason(node, line, connect):
    client, rival = connect(line), node.client()
    client.call("subscribe", sub="s", topic="t", group="g")
    line.cut()
    wait_until(lambda: not node.post("list", kind="groups").json["items"])
    rival.call("subscribe", sub="s", topic="t", group="g", ordered=True)
    line.heal()
    wait_until(lambda: client.events(1)[-1].get("code") == "conflict")


def test_a_reader_that_is_far_behind_can_still_call_and_misses_nothing(node, connect):
    client = connect(node, buffer=20)
    client.call("subscribe", sub="slow", topic="t")
    publish(node.client(), numbers(0, 1000))
    wait_until(lambda: client.call("status")["counters"]["subscriptions"] == 0)
    client.call("ping")
    assert client.seen(1000) == numbers(0, 1000)


def test_a_durable_group_gives_out_again_what_was_not_acknowledged(node, line, connect):
    client = connect(line)
    client.call("subscribe", sub="s", topic="t", group="g", durable="g")

    def ack(event):
        client.call("ack", sub="s", log=event["log"], seq=event["seq"])

    def held():
        return node.post("list", kind="groups").json["items"][0]["leased"]

    publish(node.client(), ["a", "b", "c"])
    first, second, third = client.events(3)
    ack(first)
    wait_until(lambda: held() == 2)
    blink(line)
    assert client.seen(5) == ["a", "b", "c", "b", "c"]
    ack(third)  # It came over the earlier connection, so it must not cover the new "b".
    client.call("ping")
    assert held() == 2
    ack(third)
    wait_until(lambda: held() == 0)


def test_a_member_of_a_plain_group_is_told_that_it_may_have_missed_messages(node, line, connect):
    client = connect(line)
    client.call("subscribe", sub="s", topic="t", group="g")
    publish(node.client(), ["a"])
    client.seen(1)
    blink(line)
    client.seen(2)
    client.call("ping")
    wait_until(lambda: node.post("list", kind="groups").json["items"])
    publish(node.client(), ["b"])
    assert client.seen(3) == ["a", "gap", "b"]


# Requests and presence


def test_a_request_is_answered_and_a_late_reply_is_no_failure(node, connect):
    client = connect(node)
    assert client.answer(client.ask("request", topic="time", data="?"))["code"] == "not_found"
    client.call("subscribe", sub="s", topic="time")
    id = client.ask("request", topic="time", data="?")
    [asked] = client.events(1)
    for data in ("09:30", "too late"):
        client.call("reply", to=asked["replyTo"], data=data, contentType="text/plain")
    assert (client.answer(id)["data"], client.answer(id)["contentType"]) == ("09:30", "text/plain")


def test_a_request_is_not_asked_again_after_a_break(node, line, connect):
    client, server = connect(line), node.client()
    server.call("subscribe", sub="s", topic="launch")
    id = client.ask("request", topic="launch", data="now", wait=20_000)
    server.event("message")
    blink(line)
    assert client.answer(id)["code"] == "timeout"
    client.call("ping")
    assert server.drain() == []


def test_what_is_ephemeral_is_put_back_as_it_last_was_and_goes_with_the_client(node, line, connect):
    client = connect(line, linger=0)
    for topic in ("kept", "kept", "erased", "replaced"):
        client.call("publish", topic=f"online/{topic}", data="first", ephemeral=True)
    client.call("erase", topic="online/erased")
    client.call("publish", topic="online/replaced", data="for good")
    client.call("register", registry="r", set="Here", ids=["ann"], ephemeral=True)

    def present():
        return values(node, "online/+"), node.post("query", registry="r", where="Here").json["ids"]

    absent = ({"online/replaced": "for good"}, [])
    for data in ("first", "second"):
        line.cut()
        wait_until(lambda: present() == absent)
        if data == "second":
            client.ask("publish", topic="online/kept", data=data, ephemeral=True)
        line.heal()
        wait_until(lambda: present() == (absent[0] | {"online/kept": data}, ["ann"]))
    client.close()
    wait_until(lambda: present() == absent)


def test_the_ids_of_a_deleted_registry_are_not_put_back(node, line, connect):
    client = connect(line)
    for registry in ("deleted", "kept"):
        client.call("register", registry=registry, set="Here", ids=["ann"], ephemeral=True)
    client.call("delete", registry="deleted", force=True)
    blink(line)
    wait_until(lambda: line.connections == 2)
    client.call("list", kind="registries")
    assert [it["name"] for it in client.call("list", kind="registries")["items"]] == ["kept"]


# Jobs


def result(node, job, wait=10_000):
    return node.post("result", queue="q", job=job, wait=wait).json


def enqueue(node, data, **fields):
    return node.post("enqueue", queue="q", data=data, **fields).json["job"]


def test_a_lease_is_claimed_by_the_next_connection(node, line, connect):
    client, job = connect(line, linger=1000), enqueue(node, "x")
    [pulled] = client.call("pull", queue="q")["jobs"]
    blink(line)
    assert node.post("pull", queue="q", wait=1500).json["jobs"] == []
    client.call("done", receipt=pulled["receipt"], data="y")
    assert client.call("result", queue="q", job=job)["data"] == "y"


def test_a_handler_can_return_a_result_snooze_fail_and_give_up(cluster, connect):
    node = cluster.start(settings={"limits/messageBytes": 4096})
    node.post("configure", queue="q", backoff=3_600_000)
    jobs = {data: enqueue(node, data) for data in ("throw", "give up", "too much", "it", "snooze")}
    client = connect(node)
    client.call("worker", queue="q")

    assert result(node, jobs["snooze"])["data"] == "did snooze"
    assert client.seen(6) == ["throw 1", "give up 1", "too much 1", "it 1", "snooze 1", "snooze 1"]
    assert result(node, jobs["it"])["data"] == "did it"
    assert (result(node, jobs["too much"])["state"]) == "done"
    assert not result(node, jobs["too much"]).get("data")
    [dead] = node.post("peek", queue="q", state="dead").json["jobs"]
    assert (dead["job"], dead["reason"]) == (jobs["give up"], "it is hopeless")
    [failed] = node.post("peek", queue="q", state="delayed").json["jobs"]
    assert "it broke" in failed["reason"]
    assert failed["at"] > (time.time() + 3000) * 1000, "the queue's backoff counts"


def test_a_handler_may_stop_its_own_worker(node, connect):
    client, jobs = connect(node), [enqueue(node, "stop"), enqueue(node, "it")]
    client.call("worker", queue="q")
    assert result(node, jobs[0])["data"] == "did stop"
    wait_until(lambda: node.post("stats", queue="q").json["workers"] == 0)
    assert result(node, jobs[1], wait=0)["state"] == "ready"
    client.close()


def test_a_handler_reports_progress_and_learns_that_its_time_is_over(node, connect):
    node.post("configure", queue="q", timeLimit=2000)
    client, job = connect(node), enqueue(node, "hold")
    client.call("worker", queue="q")
    wait_until(lambda: result(node, job, wait=0).get("progress") == 50)
    assert client.seen(2)[:2] == ["hold 1", "lost 1"]
    assert result(node, job)["data"] == "did hold"


def test_a_worker_that_stays_cut_off_learns_of_it_and_then_goes_on(node, line, connect):
    client, job = connect(line, linger=200), enqueue(node, "hold")
    client.call("worker", queue="q")
    client.seen(1)
    line.cut()
    assert client.seen(2) == ["hold 1", "lost 1"]
    wait_until(lambda: result(node, job, wait=0)["state"] == "ready")
    line.heal()
    assert result(node, job)["data"] == "did hold"


def wait_for_quiet(line):
    history = []

    def has_been_quiet():
        history.append((time.monotonic(), line.bytes_up))
        return any(at < history[-1][0] - 1.5 and sent == line.bytes_up for at, sent in history)

    wait_until(has_been_quiet, "the line to stay quiet")


def test_a_free_slot_beside_a_running_job_does_not_poll_and_starts_at_once(node, line, connect):
    client = connect(line, lease=60_000, jobs=2)
    enqueue(node, "hold")
    client.call("worker", queue="q")
    client.seen(1)
    wait_for_quiet(line)
    for _ in range(2):
        assert result(node, enqueue(node, "it"), wait=3000)["state"] == "done"


def test_idle_workers_send_nothing_and_still_start_at_once(node, line, connect):
    node.post("configure", queue="q", paused=True)
    client, job = connect(line), enqueue(node, "it")
    for queue in ("q", "other"):
        client.call("worker", queue=queue)
    wait_for_quiet(line)
    node.post("configure", queue="q", paused=False)
    assert result(node, job, wait=3000)["state"] == "done"

    node.post("enqueue", queue="other", data="hold")
    client.seen(2)
    assert result(node, enqueue(node, "it"), wait=3000)["state"] == "done"


# Tokens


def test_tokens_are_renewed_and_a_refused_one_ends_the_client(cluster, connect, tmp_path):
    node = cluster.start(settings={"security/jwt/secret": SECRET})
    line, tokens = cluster.proxy(node.id), tmp_path / "token"

    def issue(ttl, secret=SECRET):
        words = ["token", "ann", "--ttl", ttl, "--read", "*", "--write", "*"]
        draft = tmp_path / "draft"
        draft.write_text(blaster(*words, env={"BLASTER_JWT_SECRET": secret}).stdout.strip())
        os.replace(draft, tokens)

    issue("2s")
    expired = time.time() + 3
    client = connect(line, tokens=tokens)
    issue("1h")
    client.call("subscribe", sub="s", topic="t")
    wait_until(lambda: time.time() > expired)
    client.call("publish", topic="t", data="a")
    assert (client.seen(1), line.connections) == (["a"], 1)

    issue("1h", secret=SECRET[::-1])
    blink(line)
    assert client.events(2)[1]["code"] == "unauthenticated"


# Thin lines


def test_a_call_outlasts_its_timeout_while_bytes_move_but_not_in_silence(node, line, connect):
    line.throttle(160_000)
    client = connect(line, timeout=1800)
    client.call("publish", topic="t", data="x" * 50_000)
    assert len(client.call("get", topic="t")["messages"][0]["data"]) == 50_000
    node.pause()
    assert client.answer(client.ask("ping"), timeout=5)["code"] == "timeout"


def test_a_result_that_takes_longer_to_send_than_a_lease_lasts_is_kept(node, line, connect):
    client, job = connect(line), enqueue(node, "too much", maxAttempts=1)
    line.throttle(16_000, packet_bytes=200)
    client.call("worker", queue="q")
    assert result(node, job)["data"] == "x" * 5000


def test_a_lease_outlasts_an_upload_that_holds_up_its_extension(node, line, connect):
    line.throttle(16_000, packet_bytes=200)
    client, job = connect(line, lease=4000), enqueue(node, "hold", maxAttempts=1)
    client.call("worker", queue="q")
    client.seen(1)
    client.call("publish", topic="t", data="x" * 11_000)
    client.call("ping")
    assert (result(node, job, wait=0)["state"], client.seen(1)) == ("leased", ["hold 1"])


def test_an_inbox_message_that_outlasts_its_lease_on_the_line_comes_once(node, line):
    with Client(line.url) as reader:
        reader.call("hello", user="joe")
        reader.call("inbox", lease=2000)
        line.throttle(16_000, packet_bytes=200)
        node.post("send", to="client/joe", topic="t", data="x" * 8000)

        def arrived():
            reader.tell("ping")
            with contextlib.suppress(TimeoutError):
                return reader.event(timeout=0.3)

        reader.call("done", receipt=wait_until(arrived)["receipt"])
        assert reader.drain() == []


def test_a_lease_runs_out_on_time_on_a_line_that_has_gone_silent(node, line, connect):
    client, job = connect(line), enqueue(node, "hold", maxAttempts=1)
    client.call("worker", queue="q")
    client.seen(1)
    line.black_hole()
    assert result(node, job, wait=3000)["state"] == "dead"
    assert client.seen(2, timeout=2) == ["hold 1", "lost 1"]


def test_a_job_that_takes_longer_to_arrive_than_its_lease_lasts_runs_once(cluster, node, drivers):
    """For all at once, as it is slow. The lease must span a few of the clients' pings."""
    started = []
    for queue in COMMANDS:
        line = cluster.proxy(node.id)
        line.throttle(9600, packet_bytes=300)
        drivers.append(Driver(queue, line.url, lease=12_000))
        job = node.post("enqueue", queue=queue, data="x" * 17_000, maxAttempts=1).json["job"]
        drivers[-1].call("worker", queue=queue)
        started.append((line, {"queue": queue, "job": job}))
    for client, (line, job) in zip(drivers, started):
        client.seen(1, timeout=30)
        assert node.post("result", **job).json["state"] == "leased"
        line.throttle(None)
    for line, job in started:
        assert node.post("result", **job, wait=10_000).json["state"] == "done"


def test_default_settings_will_do_at_9600_bits_and_a_round_trip_of_two_seconds(
    cluster, certificates, drivers
):
    """With TLS, and for all at once, as it is slow. The C++ client has the command's timeout."""
    node = cluster.start(tls=certificates)
    for language in COMMANDS:
        line = cluster.proxy(node.id)
        line.throttle(9600)
        line.delay(1)
        url = line.url.replace("ws:", "wss:")
        options = {"timeout": 15_000} if language == "cpp" else {}
        drivers.append(Driver(language, url, ca=certificates.ca, **options))
    data = os.urandom(8000).hex()
    node.client().call("publish", topic="down", data=data)
    asked = [
        (client, client.ask("get", topic="down"), client.ask("publish", topic="up", data=data))
        for client in drivers
    ]
    for client, down, up in asked:
        replies = [client.answer(id, timeout=60) for id in (down, up)]
        assert [reply.get("message") for reply in replies] == [None, None]
        assert replies[0]["messages"][0]["data"] == data
