"""The client for code that blocks: the asyncio one, on a thread of its own. Any thread may call.

    with blaster_client.blocking.connect("ws://127.0.0.1:3412") as client:
        client.enqueue(queue="mail", data="ann@example.org")
"""

import collections
import contextlib
import contextvars
import functools
import itertools
import threading
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from concurrent.futures import Future
from typing import Any, Concatenate, ParamSpec, TypeVar

from . import client as asynchronous
from . import stream, subscription, worker
from .errors import BlasterError, is_closed
from .lazy_future import LazyFuture
from .loop_thread import LoopThread, Work
from .records import Event, Report
from .session import State, Watcher
from .timing import FOREVER
from .wire import snapshot
from .writes import Write

P = ParamSpec("P")
T = TypeVar("T")
S = TypeVar("S", bound="Stream")

_EVENTS_PER_TURN = 2048
_MOST_STARTED = 1000


def _unless_closed(thread: LoopThread, work: Work[T]) -> T | None:
    try:
        return thread.call(work)
    except BlasterError as error:
        if is_closed(error):
            return None
        raise


async def _at_once(function: Callable[[], T]) -> T:
    return function()


class Stream:
    """Read it with `for`. It stays open until `close`, or the end of its `with`."""

    def __init__(self, thread: LoopThread, events: stream.Stream) -> None:
        self._thread = thread
        self._events = events
        self._taken: collections.deque[tuple[Event, int]] = collections.deque()  # With `discards`.
        self._readers = 0  # Threads that wait for an event.

    def __iter__(self: S) -> S:
        return self

    def next(self, timeout: float = FOREVER) -> Event | None:
        """The next event. None after `timeout` milliseconds, or once the stream is closed."""
        try:
            return self.__next__(timeout)
        except StopIteration:
            return None

    def __next__(self, timeout: float = FOREVER) -> Event:
        while True:
            try:
                event, discards = self._taken.popleft()
            except IndexError:
                if not _unless_closed(self._thread, functools.partial(self._take_more, timeout)):
                    raise StopIteration from None
            else:
                # What the stream has since given up goes to another reader, or comes again.
                if discards == self._events.discards or event.op == "gap":
                    return event

    async def _take_more(self, timeout: float) -> bool:
        """What is taken wakes no other reader, so while one waits, the rest is left for it."""
        self._readers += 1
        try:
            if self._taken or not await self._events._await_events(timeout):
                return bool(self._taken)
        finally:
            self._readers -= 1
        events = await self._events.take(1 if self._readers else _EVENTS_PER_TURN)
        self._taken.extend(zip(events, itertools.repeat(self._events.discards)))
        return True

    def close(self) -> None:
        _unless_closed(self._thread, self._events.close)
        self._taken.clear()

    def __enter__(self: S) -> S:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Subscription(Stream):
    _events: subscription.Subscription

    def ack(self, event: Event) -> None:
        """For a durable subscription: this event and all before it are handled."""
        self._thread.call(lambda: self._events.ack(event))

    def close(self, drop: bool = False) -> None:
        """With `drop`, also deletes a durable position or group."""
        if drop:
            self._thread.call(lambda: self._events.close(drop))
        super().close()


class Worker:
    def __init__(self, thread: LoopThread, running: worker.Worker) -> None:
        self._thread = thread
        self._worker = running

    def stop(self) -> None:
        """Takes no more jobs, and waits for those in hand, unless a handler or listener asks."""
        self._ask_to_stop()
        if not worker.in_handler.get() and not self._thread.is_current():
            self.wait()

    def wait(self) -> None:
        """Until it has stopped and its jobs are reported. Raises if it could not go on."""
        _unless_closed(self._thread, self._worker.wait)

    def run(self) -> None:
        """As `wait`, and SIGTERM or SIGINT stops it."""
        with worker.stopping_on_signals(self._ask_to_stop):
            self.wait()

    def _ask_to_stop(self) -> None:
        with contextlib.suppress(BlasterError):  # A closed client has stopped its workers.
            self._thread.submit(lambda: _at_once(self._worker.stop))


_Async = asynchronous.Client


def _blocks(
    method: Callable[Concatenate[_Async, P], Coroutine[Any, Any, T]]
) -> "Callable[Concatenate[Client, P], T]":
    @functools.wraps(method)
    def call(self: "Client", /, *args: P.args, **fields: P.kwargs) -> T:
        return self._thread.call(lambda: method(self._client, *args, **fields))

    setattr(call, "request", method)  # For `start`.
    return call


def _opens(
    method: Callable[Concatenate[_Async, P], Coroutine[Any, Any, stream.Stream]], kind: type[S]
) -> "Callable[Concatenate[Client, P], S]":
    @functools.wraps(method)
    def call(self: "Client", /, *args: P.args, **fields: P.kwargs) -> S:
        return kind(self._thread, self._thread.call(lambda: method(self._client, *args, **fields)))

    return call


def _works(
    method: Callable[Concatenate[_Async, P], worker.Worker]
) -> "Callable[Concatenate[Client, P], Worker]":
    @functools.wraps(method)
    def call(self: "Client", /, *args: P.args, **fields: P.kwargs) -> Worker:
        begin = functools.partial(method, self._client, *args, **fields)
        return Worker(self._thread, self._thread.call(lambda: _at_once(begin)))

    return call


def _iterates(
    method: Callable[Concatenate[_Async, P], AsyncIterator[T]]
) -> "Callable[Concatenate[Client, P], Iterator[T]]":
    @functools.wraps(method)
    def call(self: "Client", /, *args: P.args, **fields: P.kwargs) -> Iterator[T]:
        items = method(self._client, *args, **fields)

        async def take() -> list[T]:
            some = []
            async for item in items:
                some.append(item)
                if len(some) == _EVENTS_PER_TURN:
                    break
            return some

        while some := self._thread.call(take):
            yield from some

    return call


class Client:
    """It has the methods of the asyncio client, and `start`."""

    def __init__(self, thread: LoopThread, client: _Async) -> None:
        """Use `connect`."""
        self._thread = thread
        self._client = client
        self._calls = client._session.calls
        self._write = client._values.write
        thread.before_burst = client._session.gather
        self._most_started = min(_MOST_STARTED, self._calls.max_pending)
        # A busy thread keeps the interpreter to itself for milliseconds, in which the node would be
        # idle. So it lets the client's thread send after each burst.
        self._burst = max(self._most_started // 3, 1)
        # For each method that `start` takes, that of asyncio, and its Write if it has one.
        self._startable: dict[object, tuple[Any, Write[Any] | None]] = {
            getattr(self, name): (method.request, getattr(method.request, "write", None))
            for name, method in vars(Client).items()
            if hasattr(method, "request")
        }

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def hello(self) -> Report:
        return self._client.hello

    @property
    def state(self) -> State:
        return self._client.state

    def on_state(self, listener: Watcher) -> Callable[[], None]:
        """`listener` runs on the client's thread, so it must not wait for the client."""
        return self._thread.call(lambda: _at_once(lambda: self._client.on_state(listener)))

    def close(self) -> None:
        """Stops the workers, waits for unanswered writes while connected, and ends all loops."""
        if worker.in_handler.get() in self._client._workers or self._thread.is_current():
            # Closing waits for this handler, or for this thread.
            return threading.Thread(target=contextvars.Context().run, args=[self.close]).start()
        _unless_closed(self._thread, self._client.close)
        self._thread.end()

    def start(self, method: Callable[P, T], /, *args: P.args, **fields: P.kwargs) -> "Future[T]":
        """Makes a request without waiting for its answer: `client.start(client.publish, ...)`.

        Requests leave in the order started. This blocks while 1,000 are unanswered.
        """
        try:
            request, write = self._startable[method]
        except (KeyError, TypeError):
            message = "start takes a method of this client that makes one request, such as publish"
            raise BlasterError("bad_request", message) from None
        waiting = len(self._thread.errands)
        if waiting >= self._burst or waiting + len(self._calls.unanswered) >= self._most_started:
            self._hand_over()
        if not write or args:
            started = functools.partial(request, self._client, *args, **snapshot(fields))
            return self._thread.submit(started)
        answer: LazyFuture[T] = LazyFuture(write.result)
        try:
            call = write.prepare(self._client, fields, answer)
        except (BlasterError, TypeError) as error:
            answer.set_exception(error)
        else:
            self._thread.post((answer, self._write, call))
        return answer

    def _hand_over(self) -> None:
        """Waits until what was started has left, and there is room for another burst."""
        if not self._thread.is_current():
            self._thread.call(self._await_room)

    async def _await_room(self) -> None:
        await self._calls.await_fewer(self._most_started - self._burst)
        self._thread.expect_burst()

    ping = _blocks(_Async.ping)
    status = _blocks(_Async.status)
    list = _blocks(_Async.list)
    delete = _blocks(_Async.delete)
    disconnect = _blocks(_Async.disconnect)
    publish = _blocks(_Async.publish)
    publish_unconfirmed = _blocks(_Async.publish_unconfirmed)
    flush = _blocks(_Async.flush)
    unsubscribe = _blocks(_Async.unsubscribe)
    get = _blocks(_Async.get)
    erase = _blocks(_Async.erase)
    request = _blocks(_Async.request)
    reply = _blocks(_Async.reply)
    send = _blocks(_Async.send)
    enqueue = _blocks(_Async.enqueue)
    modify = _blocks(_Async.modify)
    cancel = _blocks(_Async.cancel)
    pull = _blocks(_Async.pull)
    done = _blocks(_Async.done)
    fail = _blocks(_Async.fail)
    extend = _blocks(_Async.extend)
    result = _blocks(_Async.result)
    stats = _blocks(_Async.stats)
    peek = _blocks(_Async.peek)
    retry = _blocks(_Async.retry)
    purge = _blocks(_Async.purge)
    configure = _blocks(_Async.configure)
    schedule = _blocks(_Async.schedule)
    unschedule = _blocks(_Async.unschedule)
    buckets = _blocks(_Async.buckets)
    elect = _blocks(_Async.elect)
    register = _blocks(_Async.register)
    unregister = _blocks(_Async.unregister)
    query = _blocks(_Async.query)
    count = _blocks(_Async.count)
    subscribe = _opens(_Async.subscribe, Subscription)
    inbox = _opens(_Async.inbox, Stream)
    work = _works(_Async.work)
    values = _iterates(_Async.values)


def _connects(function: Callable[P, Coroutine[Any, Any, _Async]]) -> Callable[P, Client]:
    @functools.wraps(function)
    def call(*args: P.args, **options: P.kwargs) -> Client:
        thread = LoopThread()
        try:
            return Client(thread, thread.call(lambda: function(*args, **options)))
        except BaseException:
            thread.end()
            raise

    return call


connect = _connects(asynchronous.connect)
