"""Requests that have no answer yet, kept across connections.

Invariant: writes with one ordering key (a topic, a queue or an inbox) take effect in the order they
were made. A new connection gets them in that order. When the node refuses one for now, the key
stalls until all its writes are answered and then starts again from there; if a later write got
through meanwhile, the earlier one fails rather than arrive late.
"""

import asyncio
from collections.abc import Callable, Hashable
from typing import Protocol

from .connection import Connection
from .errors import BlasterError, Code, is_transient
from .timing import FOREVER, Waiters, after, backoff, now
from .wire import Fields, encode, whole

MAX_PENDING_BYTES = 256 << 20
_SWEEP_PERIOD = 250
_RETRY_PERIOD = 50

Answer = asyncio.Future[Fields]


class Asker(Protocol):
    """A future, of asyncio or for threads."""

    def cancelled(self) -> bool:
        """Nobody waits for the answer any more."""

    def set_result(self, reply: Fields, /) -> None:
        """Takes the results of the op."""

    def set_exception(self, error: BlasterError, /) -> None:
        """Takes the reason for a failure."""


def ordering_key(kind: str, fields: Fields) -> str:
    """`kind` is the field that names what is written to."""
    # As text, so that a list is no crash here: the node says what is wrong with it.
    return f"{kind}\0{fields.get('domain') or ''}\0{fields.get(kind)}"


class Call:
    """A request, from its encoding to its answer. Any thread may make one.

    Most calls never change these members, so they stay in the class and cost nothing to set up.
    """

    once = False  # A repeat could do harm, so it fails if its connection drops.
    extra = 0.0  # Allowed on top of the timeout.
    # The client's own, for what it holds. These are few, and are not refused for lack of room.
    is_upkeep = False
    ephemeral: Fields | None = None  # The fields of a publish whose value is to be put back.
    on_end: Callable[[BlasterError | None], None] | None = None  # Even if its asker has cancelled.
    deadline = 0.0  # Set by the first sweep that finds it.
    perhaps_done = False  # An earlier try may have taken effect.
    refusals = 0
    refusal = ""

    def __init__(self, op: str, fields: Fields, key: Hashable, asker: Asker) -> None:
        """An ordering `key` makes it a write, which is retried when the node refuses it for now."""
        self.op = op
        self.request = encode(op, fields)  # Calls.add makes it whole.
        self.dedupe: str | None = fields.get("dedupe")
        self.key = key
        self.asker = asker
        self.id = 0
        self.in_flight = False


class Calls:
    def __init__(self, timeout: int, max_pending: int) -> None:
        self.max_pending = max_pending
        self.unanswered: dict[int, Call] = {}  # In the order made.
        self._closed_by: BlasterError | None = None
        self._timeout = timeout
        self._stalls: dict[Hashable, float] = {}  # When each stalled key may start again.
        self._newest_through: dict[Hashable, int] = {}  # Writes with lower ids are overtaken.
        self._ends = Waiters()
        self._connection: Connection | None = None
        self._why_offline = ""
        self._sweeper: asyncio.TimerHandle | None = None
        self._retrier: asyncio.TimerHandle | None = None
        self._received = 0
        self._last_heard = -FOREVER
        self._last_id = 0
        self._bytes = 0

    def add(self, call: Call) -> None:
        """Sends a request now, or when there is a connection."""
        calls, connection = self.unanswered, self._connection
        if not connection:
            self.check_open()
        if len(calls) >= self.max_pending or self._bytes > MAX_PENDING_BYTES:
            if not call.is_upkeep:
                remedy = "await some of them before making more"
                raise BlasterError("full", f"{len(calls)} requests are unanswered; {remedy}")
        id = call.id = self._last_id = self._last_id + 1
        request = call.request = whole(call.request, id)
        calls[id] = call
        self._bytes += len(request)
        if not self._sweeper:
            self._sweeper = after(_SWEEP_PERIOD, self._sweep)
        if connection and not (self._stalls and call.key in self._stalls):
            call.in_flight = True
            connection.send(request)

    def make(
        self,
        op: str,
        fields: Fields,
        *,
        once: bool = False,
        key: Hashable = None,
        extra: float = 0,
        is_upkeep: bool = False,
    ) -> Answer:
        """Adds a Call with these members."""
        answer: Answer = asyncio.Future()
        call = Call(op, fields, key, answer)
        call.once, call.extra, call.is_upkeep = once, extra, is_upkeep
        self.add(call)
        return answer

    def upkeep(self, op: str, fields: Fields) -> Answer:
        """With no deadline: it ends with its answer, or with the connection that carries it."""
        return self.make(op, fields, once=True, extra=FOREVER, is_upkeep=True)

    def check_open(self) -> None:
        if self._closed_by:
            raise BlasterError(self._closed_by.code, self._closed_by.message)

    def send_unanswered(self, request: bytes, key: Hashable = None) -> bool:
        """Sends a request and keeps no record of it. False if it would have to wait."""
        if not self._connection or key in self._stalls:
            return False
        if key and self.unanswered:
            self._newest_through[key] = self._last_id = self._last_id + 1
        self._connection.send(whole(request))
        return True

    def on_reply(self, reply: Fields) -> None:
        call = self.unanswered.get(id := reply.pop("id"))
        if not call:
            return
        if reply.pop("op") == "error":
            return self._refused(call, BlasterError(reply["code"], reply["message"], call.dedupe))
        if call.key and self._newest_through.get(call.key, 0) < id:
            self._newest_through[call.key] = id
        del self.unanswered[id]
        self._bytes -= len(call.request)
        if call.on_end:
            call.on_end(None)
        if not call.asker.cancelled():
            call.asker.set_result(reply)

    def after_replies(self) -> None:
        self._ends.wake()

    def connected(self, connection: Connection) -> None:
        self._connection = connection
        self._why_offline = ""
        for call in list(self.unanswered.values()):
            self._send_again(call)

    def disconnected(self, reason: BlasterError) -> None:
        self._connection = None
        self._why_offline = reason.message
        self._stalls.clear()
        for call in [call for call in self.unanswered.values() if call.in_flight]:
            call.perhaps_done, call.in_flight = True, False
            if call.once:
                self._give_up(call, reason.message)

    def close(self, reason: BlasterError) -> None:
        self._connection, self._closed_by = None, reason
        for call in list(self.unanswered.values()):
            self._fail(call, BlasterError(reason.code, reason.message, call.dedupe))

    def has_heard_within(self, span: float) -> bool:
        """Whether anything has come from the node of late. Known only while a call is open."""
        return now() < self._last_heard + span

    async def await_writes(self) -> None:
        """Until those made so far have ended."""
        for call in [call for call in self.unanswered.values() if call.key]:
            while call.id in self.unanswered:
                await self._ends.sleep()

    async def await_fewer(self, most: int) -> None:
        while len(self.unanswered) > most:
            await self._ends.sleep()

    def _refused(self, call: Call, error: BlasterError) -> None:
        perhaps_done = error.code == "timeout"
        if not call.key or not is_transient(error) or (perhaps_done and call.once):
            return self._fail(call, error)
        call.perhaps_done |= perhaps_done
        call.in_flight = False
        call.refusal = error.message
        call.refusals += 1
        self._stalls.setdefault(call.key, now() + backoff(call.refusals))
        if not self._retrier:
            self._retrier = after(_RETRY_PERIOD, self._retry)

    def _retry(self) -> None:
        """Starts the stalled keys again that have waited enough, and have no write on its way."""
        time, calls = now(), self.unanswered.values()
        if due := {key for key, at in self._stalls.items() if at <= time}:
            due.difference_update([call.key for call in calls if call.in_flight])
            for call in [call for call in calls if call.key in due]:
                self._send_again(call)
            for key in due:
                del self._stalls[key]
        self._retrier = after(_RETRY_PERIOD, self._retry) if self._stalls else None

    def _send_again(self, call: Call) -> None:
        """A call that its maker has cancelled is not sent again, or at all."""
        if call.asker.cancelled() and not call.on_end:
            self._give_up(call, "it was cancelled")
        elif call.refusals and call.id < self._newest_through.get(call.key, 0):
            self._give_up(call, f"{call.refusal}, and a later write overtook it")
        elif self._connection:
            call.in_flight = True
            self._connection.send(call.request)

    def _sweep(self) -> None:
        calls, through = self.unanswered.values(), self._newest_through
        self._newest_through = {
            call.key: through[call.key] for call in calls if call.key in through
        }
        self._expire(now())
        self._sweeper = after(_SWEEP_PERIOD, self._sweep) if calls else None

    def _expire(self, time: float) -> None:
        """While bytes arrive, a call that was sent is only waiting for a slow line."""
        if self._connection and self._connection.received != self._received:
            self._received, self._last_heard = self._connection.received, time
        is_moving = self.has_heard_within(self._timeout)
        for call in [call for call in self.unanswered.values() if time >= call.deadline]:
            if not call.deadline:
                call.deadline = time + self._timeout + call.extra
            elif not (call.in_flight and is_moving):
                cause = self._why_offline or call.refusal or "the node did not answer"
                self._give_up(call, f"{cause} (gave up after {self._timeout} ms)")

    def _give_up(self, call: Call, cause: str) -> None:
        unsure = call.in_flight or call.perhaps_done
        code: Code = "timeout" if unsure else "unavailable"
        verdict = "may or may not have been done" if unsure else "was not done"
        self._fail(call, BlasterError(code, f"{call.op} {verdict}: {cause}", call.dedupe))

    def _fail(self, call: Call, error: BlasterError) -> None:
        del self.unanswered[call.id]
        self._bytes -= len(call.request)
        self._ends.wake()
        if call.on_end:
            call.on_end(error)
        if not call.asker.cancelled():
            call.asker.set_exception(error)
