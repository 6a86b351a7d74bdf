"""A connection to a cluster that outlives its WebSockets."""

import asyncio
import base64
import collections
import functools
import itertools
import os
import random
from collections.abc import Callable, Collection, Iterator
from typing import Any, Literal

from . import tokens
from .calls import Answer, Calls
from .connection import Connection
from .errors import BlasterError, is_closed, is_transient, logger
from .options import Options
from .timing import CLAIM_PAUSE, after, backoff, heeded, now
from .unconfirmed import Unconfirmed
from .wire import Fields, encode

State = Literal["connected", "reconnecting", "closed"]
Watcher = Callable[[State, BlasterError | None], object]
Listener = Callable[[Fields], None]

_STABLE_TIME = 5000  # A connection that lasted this long earns a prompt redial.
_PARTING_TIME = 1000
_MAX_PRODUCERS = 10_000
# Trying again, there or at another node, would only count as another wrong login.
_LOGIN_REFUSALS = ("unauthenticated", "forbidden", "bad_request")


def _random_name() -> str:
    return base64.b64encode(os.urandom(12)).decode()


class _Producers(dict[str, Iterator[str]]):
    """By domain, what yields the `dedupe` keys of its writes. Any thread may use it.

    A master keeps a producer's numbers as ranges, so those of one domain have no gaps.
    """

    def __missing__(self, domain: str) -> Iterator[str]:
        if len(self) >= _MAX_PRODUCERS:
            self.clear()
        return self.setdefault(domain, map(f"~{_random_name()}~%d".__mod__, itertools.count(1)))


class Session:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.state: State = "reconnecting"
        self.hello: Fields = {}
        self.max_payload = 0
        self.node_stopped = False  # The last connection ended because its node stopped.
        self.pulls_itself = False  # The application has called `pull`.
        self.subscribers: dict[str, Listener] = {}  # Who gets the events that carry each `sub`.
        self.listeners: set[Listener] = set()  # Who gets the other events.
        # Each says whether it has something that the next connection must claim in time.
        self.holders: set[Callable[[], bool]] = set()
        self.producers = _Producers()
        self._urls = collections.deque(options.checked_urls())
        self.loop = asyncio.get_running_loop()
        self.calls = Calls(options.timeout, options.max_pending)
        self.call = self.calls.make
        self.check_open = self.calls.check_open
        self.unconfirmed = Unconfirmed(self.calls, self.report)
        self._watchers: dict[Watcher, None] = {}
        self._connection: Connection | None = None
        self._task: asyncio.Task[None] | None = None  # It reconnects, or else renews the token.
        self._is_closing = False
        self._name = _random_name()
        self._subs = itertools.count(1)
        self._dials = 0
        self._failures = 0

    async def open(self) -> None:
        """Tries each URL once."""
        causes = []
        for _ in range(len(self._urls)):
            error = await self._dial()
            if not error:
                return
            if error.code in _LOGIN_REFUSALS:
                raise error
            causes.append(error.message)
        message = f"no node answered; is blasterd running there? {'; '.join(causes)}"
        raise BlasterError("unavailable", message)

    def close(self, reason: BlasterError) -> None:
        if self._is_closing:
            return
        self._is_closing = True
        self._set_task(None)
        if self._connection:
            self._connection.close()
        self.unconfirmed.disconnected(reason)
        self.calls.close(reason)
        self._enter("closed", reason)

    def gather(self) -> None:
        """Has the further requests of this turn leave together, the first included."""
        if self._connection:
            self._connection.gather()

    def tell(self, op: str, fields: Fields) -> None:
        """Sends a request that gets no answer, if there is a connection."""
        self.check_open()
        self.calls.send_unanswered(encode(op, fields))

    def try_call(self, op: str, fields: Fields) -> Answer | None:
        """For a request that need not succeed, and is of use only on the present connection."""
        if self.state != "connected":
            return None
        heeded(answer := self.calls.upkeep(op, fields))
        return answer

    def restore(
        self,
        op: str,
        fields: Callable[[], Fields | None],
        failed: Callable[[BaseException], object],
    ) -> None:
        """Puts something back on the present connection, for as long as `fields` returns any."""
        connection = self._connection

        def attempt() -> None:
            is_current = self._connection is connection and self.state == "connected"
            if is_current and (request := fields()) is not None:
                self.calls.upkeep(op, request).add_done_callback(judge)

        def judge(answer: Answer) -> None:
            if is_transient(error := answer.exception()):
                after(CLAIM_PAUSE, attempt)
            elif error and not is_closed(error):
                failed(error)

        attempt()

    def new_sub(self) -> str:
        return str(next(self._subs))

    @property
    def sure_linger(self) -> float:
        """For how long after a connection's end its leases are sure to be kept.

        A master may have last heard of the node a fifth of its grace before.
        """
        return float(min(self.options.linger, self.hello["grace"] * 4 / 5))

    def watch(self, watcher: Watcher) -> Callable[[], None]:
        """Returns what ends the watching."""
        self._watchers[watcher] = None
        return lambda: self._watchers.pop(watcher, None)

    def report(self, error: BaseException) -> None:
        """Deferred, so that a listener that raises cannot upset the client."""
        if self.options.on_error:
            self.loop.call_soon(self.options.on_error, error)
        else:
            logger.error("%s", error)

    async def while_connected(
        self, futures: "Collection[asyncio.Future[Any]]", longest: float | None = None
    ) -> None:
        """Waits for them all, but no longer than the connection lasts."""
        if self.state != "connected" or not futures:
            return
        waiting = self.loop.create_task(asyncio.wait(futures))
        unwatch = self.watch(lambda state, reason: waiting.cancel())
        try:
            await asyncio.wait([waiting], timeout=longest and longest / 1000)
        finally:
            unwatch()
            waiting.cancel()

    async def wind_up(self) -> None:
        """Waits for the writes, then has the node give back what is held as soon as this ends."""
        written = self.loop.create_task(self.calls.await_writes())
        try:
            await self.while_connected([written, *self.unconfirmed.unsettled()])
        finally:
            written.cancel()
        if self._holds_anything() and (parting := self.try_call("hello", {"linger": 0})):
            await self.while_connected([parting], _PARTING_TIME)

    def _holds_anything(self) -> bool:
        return any(holds() for holds in self.holders)

    def _set_task(self, task: "asyncio.Task[None] | None") -> None:
        if self._task:
            self._task.cancel()
        self._task = task

    async def _dial(self) -> BlasterError | None:
        """Tries the first URL, and puts it last."""
        options = self.options
        connection = Connection(self._urls[0], options.heartbeat)
        self._urls.rotate(-1)
        self._dials += 1
        try:
            token = await tokens.fresh(options.token)
        except BlasterError as error:
            return error
        login = {"user": options.user, "password": options.password, "token": token}
        hello: Fields = {name: value for name, value in login.items() if value}
        hello |= {
            "batch": True,
            "session": self._name,
            "linger": options.linger,
            "seq": self._dials,
        }
        return await connection.log_in(options.tls, hello, lambda it: self._adopt(connection, it))

    def _adopt(self, connection: Connection, hello: Fields) -> None:
        since = now()
        self._connection = connection
        self.hello = {name: value for name, value in hello.items() if name not in ("op", "id")}
        self.max_payload = hello["limits"]["messageBytes"]
        connection.on_frames = self._route
        connection.on_end = lambda reason: self._on_end(connection, now() - since, reason)
        self._set_task(self._renewal(hello))
        self.calls.connected(connection)
        self._enter("connected", None)

    def _renewal(self, hello: Fields) -> "asyncio.Task[None] | None":
        token = self.options.token
        if not callable(token) or "expiresIn" not in hello:
            return None
        greet = functools.partial(self.calls.upkeep, "hello")
        renewing = tokens.keep_fresh(token, hello["expiresIn"], greet, self.report)
        return self.loop.create_task(renewing)

    def _on_end(self, connection: Connection, lasted: float, reason: BlasterError) -> None:
        if self._is_closing:
            return
        if lasted > _STABLE_TIME:
            self._failures = 0
        self.node_stopped = connection.went_away
        self.unconfirmed.disconnected(reason)
        self.calls.disconnected(reason)
        self._set_task(self.loop.create_task(self._reconnect()))
        self._enter("reconnecting", reason)

    async def _reconnect(self) -> None:
        while True:
            pause = backoff(self._failures // len(self._urls))
            if self._holds_anything():
                pause = min(pause, CLAIM_PAUSE * (0.5 + random.random()))
            self._failures += 1
            await asyncio.sleep(pause / 1000)
            error = await self._dial()
            if not error:
                return
            if error.code in _LOGIN_REFUSALS:
                return self.close(error)
            self.calls.disconnected(error)

    def _route(self, frames: list[Fields]) -> None:
        on_reply = self.calls.on_reply
        for frame in frames:
            if "id" in frame:
                on_reply(frame)
            elif not (sub := frame.get("sub")):
                self._route_unaddressed(frame)
            elif subscriber := self.subscribers.get(sub):
                subscriber(frame)
        self.calls.after_replies()

    def _route_unaddressed(self, frame: Fields) -> None:
        if frame["op"] == "error" and not frame.get("domain") and not frame.get("queue"):
            self.unconfirmed.refused(frame)
        for listener in list(self.listeners):
            listener(frame)

    def _enter(self, state: State, reason: BlasterError | None) -> None:
        self.state = state
        for watcher in list(self._watchers):
            watcher(state, reason)
