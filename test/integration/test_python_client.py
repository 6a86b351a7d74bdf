"""What is the Python client's own. test_client_faults.py has what all clients share."""

import asyncio
import collections
import functools
import inspect
import os
import pickle
import ssl
import sys
import threading
import time
import weakref
from concurrent import futures

import pytest

import blaster_client
from blaster_client import BlasterError, blocking, connect
from blaster_client.cursor import Cursor
from support import TIMEOUT, blaster, free_port, wait_until


def in_asyncio(test):
    @functools.wraps(test)
    def run(**fixtures):
        asyncio.run(asyncio.wait_for(test(**fixtures), TIMEOUT))

    return run


async def until(condition):
    while not condition():
        await asyncio.sleep(0.01)


async def code_of(awaitable):
    with pytest.raises(BlasterError) as raised:
        await awaitable
    return raised.value.code


def counts(node):
    stats = node.post("stats", queue="q").json
    return {state: stats[state] for state in ("ready", "delayed", "leased", "dead") if stats[state]}


@in_asyncio
async def test_each_keyword_of_publish_reaches_the_node(node):
    async with await connect(node.url) as client:
        for keyword in inspect.signature(client.publish).parameters:
            mistyped = {"topic": "t", keyword: 1.5}
            assert await code_of(client.publish(**mistyped)) == "bad_request", keyword
        assert await code_of(client.publish(topic=["t"], domain={})) == "bad_request"
        for wrong in ({"topic": "t", "topik": "t"}, {"data": "x"}):
            with pytest.raises(TypeError, match="topi"):
                await client.publish(**wrong)


@in_asyncio
async def test_a_closed_inbox_leaves_further_messages_to_the_next_reader(node):
    async with await connect(node.url, user="joe") as first:
        async with await first.inbox():
            await first.ping()
        await first.ping()
        await first.send(to="client/joe", topic="t", data="letter")
        async with await connect(node.url, user="joe") as second:
            assert (await (await second.inbox()).next(5000)).text == "letter"


@in_asyncio
async def test_payloads_of_any_bytes_come_back_as_they_were(node):
    async with await connect(node.url) as client, await client.subscribe(topic="t") as events:
        for data in ('{"a": "é😀\\n"}\n', bytes(range(256)), "", bytearray(b"x" * 1_000_000)):
            published = await client.publish(topic="t", data=data, headers={"n": "1"})
            event = await anext(events)
            assert event.bytes == (data.encode() if isinstance(data, str) else data)
            assert (event.seq, event["topic"], event.headers) == (published.seq, "t", {"n": "1"})
        assert await events.next(timeout=1) is None
        assert (await client.erase(topic="t")).erased == 1
        assert (await anext(events)).op == "erased"
    assert [event async for event in events] == []


@in_asyncio
async def test_the_other_ops_return_their_results(node):
    async with await connect(node.url, user="ann") as client:
        assert client.hello.node == (await client.status()).node == "heron"
        await asyncio.gather(*(client.publish(topic=f"v/{n:04}", data=str(n)) for n in range(1100)))
        assert [it.json() async for it in client.values(topic="v/#")] == list(range(1100))

        job = (await client.enqueue(queue="q", data="a", maxAttempts=1)).job
        await client.modify(queue="q", job=job, data=b"\xff")
        [pulled] = (await client.pull(queue="q")).jobs
        await client.fail(receipt=pulled.receipt, reason="why")
        [dead] = (await client.peek(queue="q", state="dead")).jobs
        assert (dead.data, dead.reason) == (b"\xff", "why")
        assert (await client.retry(queue="q")).retried == 1
        assert [(it.name, it.ready) for it in (await client.list(kind="queues")).items] == [
            ("q", 1)
        ]

        assert (await client.register(registry="r", set="S", ids={"a", "b"}, value=1)).added == 2
        assert (await client.unregister(registry="r", ids=["a"])).removed == 1
        assert (await client.query(registry="r", where={"set": "S", "from": 1})).ids == ["b"]
        assert await client.count(registry="r", where="S") == 1
        assert (await client.elect(name="boss", candidate="me")).elected

        inbox = await client.inbox()
        await client.send(to="client/ann", topic="hi", data="there")
        await client.done(receipt=(await anext(inbox)).receipt)


@in_asyncio
async def test_bad_input_is_refused_and_the_connection_stays(cluster):
    node = cluster.start(settings={"limits/messageBytes": 4096})
    async with await connect(node.url) as client:
        states = []
        client.on_state(lambda state, reason: states.append(state))
        for fields in ({"data": {"a": 1}}, {"data": "\ud800"}, {"ttl": float("nan")}, {"ttl": "1"}):
            assert await code_of(client.publish(topic="t", **fields)) == "bad_request"
        assert await code_of(client.publish(topic="t", data="é" * 2049)) == "too_large"
        assert await code_of(client.subscribe(xpath="//[")) == "bad_request"
        assert await code_of(client.subscribe(topic=object())) == "bad_request"
        await client.ping()
        assert states == []
    assert await code_of(client.ping()) == "closed"
    assert pickle.loads(pickle.dumps(BlasterError("full", "why"))).code == "full"


@in_asyncio
async def test_a_login_goes_only_to_a_node_that_is_trusted(cluster, certificates, tmp_path):
    blaster("passwd", tmp_path / "users", "ann", env={"BLASTER_PASSWORD": "secret"})
    node = cluster.start(settings={"security/htpasswd": tmp_path / "users"}, tls=certificates)
    login = {"user": "ann", "password": "secret", "tls": certificates.context()}
    async with await connect([f"ws://127.0.0.1:{free_port()}", node.url], **login) as client:
        assert await code_of(client.publish(topic="t")) == "forbidden"
    assert await code_of(connect(node.url, **login | {"password": "x"})) == "unauthenticated"
    for untrusting in (None, ssl.create_default_context()):
        with pytest.raises(BlasterError, match="certificate"):
            await connect(node.url, **login | {"tls": untrusting})


@pytest.mark.parametrize("secret", [{"password": "x"}, {"token": "x"}, {"token": str}])
def test_no_secret_travels_in_the_clear(secret):
    options = dict.fromkeys(inspect.signature(blaster_client.options.Options).parameters)
    options |= {"timeout": 1, "heartbeat": 1, "max_pending": 1} | secret
    for url in ("ws://heron.example", "ws://127.0.0.1.example", "ws://ann:x@localhost", "heron"):
        with pytest.raises(BlasterError, match="clear|URL"):
            blaster_client.options.Options(**options | {"urls": url}).checked_urls()
    safe = blaster_client.options.Options(
        **options | {"urls": "https://a.example, ws://[::1]:1/ws"}
    )
    assert safe.checked_urls() == ["wss://a.example:3412", "ws://[::1]:1/ws"]


@in_asyncio
async def test_a_silent_node_is_left_and_a_failing_token_function_is_asked_again(cluster):
    secret = "s" * 32
    node = cluster.start(settings={"security/jwt/secret": secret})
    token = blaster("token", "ann", env={"BLASTER_JWT_SECRET": secret}).stdout.strip()
    line, supply, reasons = cluster.proxy(node.id), iter([token, None, token]), []

    async def next_token():
        return next(supply)

    async with await connect([line.url, node.url, node.url], token=next_token, heartbeat=200) as it:
        it.on_state(lambda state, reason: reasons.append(reason and reason.message))
        line.black_hole()
        await it.ping()
        assert "silent" in reasons[0] and next(supply, "used up") == "used up"


@in_asyncio
async def test_unconfirmed_publishes_keep_their_order_and_flush_tells_of_refusals(node):
    errors = []
    async with await connect(node.url, max_pending=100, on_error=errors.append) as client:
        events = await client.subscribe(topic="t")
        for number in range(1000):
            send = client.publish if number % 100 == 7 else client.publish_unconfirmed
            await send(topic="t", data=str(number))
        await client.flush()
        assert [(await anext(events)).json() for _ in range(1000)] == list(range(1000))
        await client.publish_unconfirmed(topic="t", priority=99)
        assert await code_of(client.flush()) == errors[0].code == "bad_request"
        await client.flush()


@in_asyncio
async def test_a_durable_subscription_goes_on_after_its_last_ack(node):
    async with await connect(node.url) as client:
        async with await client.subscribe(domain="", topic="t", durable="d") as events:
            for data in "abc":
                await client.publish(topic="t", data=data)
            await events.ack(await anext(events))
        events = await client.subscribe(domain="", topic="t", durable="d")
        assert (await anext(events)).text == "b"
        await events.close(drop=True)
        assert (await client.list(kind="durables")).items == []


@in_asyncio
async def test_ephemeral_values_that_have_expired_are_let_go(node):
    class Payload(str):
        pass

    async with await connect(node.url) as client:
        publish = functools.partial(client.publish, ephemeral=True, ttl=500)
        kept = weakref.ref(payload := Payload("x"))
        await asyncio.gather(*(publish(topic=str(n), data=payload) for n in range(1024)))
        expired = time.monotonic() + 0.5
        del payload
        await until(lambda: time.monotonic() > expired)
        await publish(topic="last")
        assert kept() is None


def test_a_position_is_resumed_with_the_time_of_its_own_event():
    cursor = Cursor({"after": [{"log": "K", "seq": 1, "time": 5}]})
    for log, seq, at in (("L", 1, 6), ("L", 2, 7), ("L", 1, 6), ("M", 1, 8)):
        cursor.admit({"op": "message", "log": log, "seq": seq, "time": at})
    cursor.admit({"op": "progress", "log": "M", "seq": 2})
    resumed = [tuple(position.values()) for position in cursor.where()["after"]]
    assert resumed == [("K", 1, 5), ("L", 2, 7), ("M", 2)]


@in_asyncio
async def test_a_cancelled_pull_gives_its_job_back(node):
    async with await connect(node.url) as client:
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(client.pull(queue="q", wait=20_000), 0.05)
        await client.enqueue(queue="q", data="x")
        assert (await client.pull(queue="q", wait=10_000)).jobs[0].attempt == 1


@in_asyncio
async def test_a_worker_holds_only_what_it_runs_and_finishes_that_when_stopped(node):
    running, release = [], asyncio.Event()

    async def handle(job):
        running.append(job)
        await release.wait()
        return {"did": job.text}

    async with await connect(node.url) as client:
        for priority in range(5):
            await client.enqueue(queue="q", data=str(priority), priority=priority)
        worker = client.work(handle, queue="q", concurrency=2)
        await until(lambda: len(running) == 2)
        stopped = worker.stop()
        release.set()
        await stopped
        assert counts(node) == {"ready": 3}
        assert (await client.result(queue="q", job=running[0].job)).json() == {"did": "4"}


@in_asyncio
async def test_an_async_handler_is_cancelled_when_its_lease_is_lost(cluster, node):
    line, errors, began = cluster.proxy(node.id), [], asyncio.Event()

    async def handle(job):
        began.set()
        await asyncio.Event().wait()

    async with await connect(line.url, linger=50) as client:
        await client.enqueue(queue="q")
        client.work(handle, queue="q", on_error=lambda error, job: errors.append(error))
        await began.wait()
        line.cut()
        await until(lambda: errors)
        assert errors[0].code == "stale_lease"


@in_asyncio
async def test_a_client_with_no_room_for_requests_still_reports_its_job(node):
    pulls = []

    async def handle(job):
        pulls.append(asyncio.create_task(client.pull(queue="empty", wait=60_000)))
        await asyncio.sleep(0)
        return await code_of(client.ping())

    async with await connect(node.url, max_pending=1) as client, await connect(node.url) as other:
        job = (await other.enqueue(queue="q")).job
        client.work(handle, queue="q", on_error=lambda *_: None)
        assert (await other.result(queue="q", job=job, wait=10_000)).text == "full"
        pulls[0].cancel()


def test_a_handler_that_blocks_keeps_its_lease_and_one_that_exits_only_fails(node):
    attempts = []

    def handle(job):
        attempts.append((job.text, job.attempt))
        if job.text == "exit":
            sys.exit(3)
        time.sleep(1.5)
        worker.stop()
        return client.stats(queue="q").leased

    with blocking.connect(node.url) as client:
        client.enqueue(queue="q", data="exit", maxAttempts=1)
        job = client.enqueue(queue="q", data="long").job
        worker = client.work(handle, queue="q", lease=1000)
        worker.wait()
        assert client.result(queue="q", job=job).json() == 1
    assert (attempts, counts(node)) == ([("exit", 1), ("long", 1)], {"dead": 1})


def test_the_blocking_client_serves_many_threads_and_its_end_wakes_them(node):
    client, received = blocking.connect(node.url), []
    events = client.subscribe(topic="t")
    reader = threading.Thread(target=lambda: received.extend(event.json() for event in events))
    reader.start()
    started = [client.start(client.publish, topic="t", data=str(n)) for n in range(3000)]
    assert {answer.result().state for answer in started} == {"committed"}
    assert [value.text for value in client.values(topic="t")] == ["2999"]
    wait_until(lambda: len(received) == 3000)
    client.close()
    reader.join(TIMEOUT)
    assert (received, reader.is_alive()) == (list(range(3000)), False)
    with pytest.raises(BlasterError, match="closed"):
        client.ping()


def test_threads_that_share_a_stream_each_get_an_event_of_a_burst(node):
    writer = node.client()
    with blocking.connect(node.url) as client, futures.ThreadPoolExecutor(2) as threads:
        events = client.subscribe(topic="t")
        for _ in range(20):
            read = [threads.submit(events.next, TIMEOUT * 1000) for _ in range(2)]
            client.ping()
            writer.call_all([{"op": "publish", "topic": "t", "data": data} for data in "ab"])
            assert {event.result().text for event in read} == {"a", "b"}


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_blocking_client_does_not_hang_after_a_fork(node):
    with blocking.connect(node.url) as client:
        if not (child := os.fork()):
            try:
                client.ping()
            finally:
                os._exit("fork" in str(sys.exc_info()[1]))
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 1


def test_what_is_started_is_sent_as_it_was_then_and_gives_an_ordinary_future(node):
    with blocking.connect(node.url) as client:
        events, buffer, headers, started = client.subscribe(topic="t"), bytearray(1), {}, []
        for n in range(100):
            buffer[0], headers["n"] = n, str(n)
            started.append(client.start(client.publish, topic="t", data=buffer, headers=headers))
        for n, event in zip(range(100), events):
            assert (event.bytes, event.headers) == (bytes([n]), {"n": str(n)})

        refused, told = client.start(client.publish, topic="t", priority=99), []
        mistyped = client.start(client.publish, topik="t")
        pulled = client.start(client.pull, queue="q", wait=20_000)
        with pytest.raises(futures.TimeoutError):
            pulled.result(0.01)
        for future in (started[0], pulled):
            future.add_done_callback(told.append)
        client.enqueue(queue="q")
        assert not futures.wait([*started, refused, mistyped, pulled], TIMEOUT).not_done
        assert (refused.exception().code, len(pulled.result().jobs)) == ("bad_request", 1)
        assert isinstance(mistyped.exception(), TypeError)
        for unfit in (client.subscribe, client.close, print):
            with pytest.raises(BlasterError, match="one request"):
                client.start(unfit)
        unanswered = client.start(client.pull, queue="q", wait=20_000)
    assert (unanswered.exception(0).code, told) == ("closed", [started[0], pulled])


def test_a_blocking_member_of_a_group_drops_what_a_break_took_from_it(cluster, node):
    line, states = cluster.proxy(node.id), []
    with blocking.connect(line.url, linger=0) as client:
        events = client.subscribe(domain="", topic="t", group="g", durable="g")
        for number in range(5):
            client.publish(topic="t", data=str(number))
        client.ping()
        assert next(events).text == "0"
        client.on_state(lambda state, reason: states.append(state))
        line.cut()
        wait_until(lambda: states)
        line.heal()
        assert [next(events).text for _ in range(5)] == list("01234")


def test_a_handler_that_blocks_may_close_its_client(node):
    with blocking.connect(node.url) as client:
        client.enqueue(queue="q")
        client.work(lambda job: client.close(), queue="q")
        wait_until(lambda: client.state == "closed")
    assert counts(node) == {}


@in_asyncio
async def test_an_async_handler_may_stop_its_worker_and_close_its_client(node):
    async def handle(job):
        await worker.stop()
        await client.close()

    client = await connect(node.url)
    await client.enqueue(queue="q")
    worker = client.work(handle, queue="q")
    await until(lambda: client.state == "closed")
    assert counts(node) == {}


@in_asyncio
async def test_a_job_is_done_whatever_its_handler_returns(node):
    class Unreadable(collections.UserList):
        def __iter__(self):
            raise OSError("gone")

    circle = []
    circle.append(circle)
    values = [circle, object(), "\ud800", bytes(1 << 25), float("nan"), Unreadable()]
    async with await connect(node.url) as client:
        client.work(lambda job: values[job.json()], queue="q", on_error=lambda *_: None)
        for number in range(len(values)):
            job = (await client.enqueue(queue="q", data=str(number))).job
            assert (await client.result(queue="q", job=job, wait=10_000)).state == "done"


def test_a_listener_may_stop_a_worker_close_the_client_and_start_requests(node):
    with blocking.connect(node.url, max_pending=8) as client:
        started = []

        def on_error(error, job):
            started.extend(client.start(client.enqueue, queue="other") for _ in range(4))
            worker.stop()
            client.close()

        worker = client.work(lambda job: 1 / 0, queue="q", on_error=on_error)
        node.post("enqueue", queue="q", data="")
        wait_until(lambda: client.state == "closed")
    assert [answer.result().state for answer in started] == ["committed"] * 4


def test_a_callback_is_told_once_however_close_to_its_answer_it_is_added(node):
    told = []
    with blocking.connect(node.url) as client:
        for number in range(2000):
            answer = client.start(client.publish, topic="t", persistent=False)
            for _ in range(number % 4):
                time.sleep(0)
            answer.add_done_callback(told.append)
    assert len({answer.result(0).seq for answer in told if answer.done()}) == len(told) == 2000


def test_start_waits_for_room_also_below_a_small_max_pending(node):
    with blocking.connect(node.url, max_pending=3) as client:
        started = [client.start(client.publish, topic="t", ttl=None) for _ in range(50)]
        assert [answer.result().seq for answer in started] == list(range(1, 51))
