"""Requests that have no answer yet, kept across connections.

Invariant: writes with one ordering key (a topic, a queue or an inbox) take effect in the order they
were made. A new connection gets them in that order. When the node refuses one for now, the key
stalls until all its writes are answered and then starts again from there; if a later write got
through meanwhile, the earlier one fails rather than arrive late.
"""

import asyncio
from collections.abc import Hashable
from dataclasses import dataclass

from .connection import Connection
from .errors import BlasterError, Code, is_transient
from .timing import FOREVER, after, backoff, now
from .wire import Fields, encode

MAX_PENDING_BYTES = 256 << 20
_SWEEP_PERIOD = 250

Answer = asyncio.Future[Fields]


def ordering_key(kind: str, fields: Fields) -> Hashable:
    """`kind` is the field that names what is written to."""
    return kind, fields.get("domain", ""), fields.get(kind)


@dataclass(slots=True, eq=False)
class _Writes:
    """The unanswered calls with one ordering key."""

    key: Hashable
    calls: "dict[int, _Call]"
    in_flight: int = 0
    newest_through: int = 0  # Calls with lower ids have been overtaken.
    stalled: bool = False
    timer: asyncio.TimerHandle | None = None

    def unstall(self) -> None:
        if self.timer:
            self.timer.cancel()
        self.timer = None
        self.stalled = False


@dataclass(slots=True, eq=False)
class _Call:
    id: int
    op: str
    request: bytes
    dedupe: str | None
    once: bool
    writes: _Writes | None
    deadline: float
    answer: Answer
    in_flight: bool = False
    perhaps_done: bool = False  # An earlier try may have taken effect.
    refusals: int = 0
    refusal: str = ""

    def set_in_flight(self, in_flight: bool) -> None:
        if self.writes:
            self.writes.in_flight += in_flight - self.in_flight
        self.in_flight = in_flight


class Calls:
    def __init__(self, timeout: int, max_pending: int) -> None:
        self.max_pending = max_pending
        self._timeout = timeout
        self._loop = asyncio.get_running_loop()
        self._calls: dict[int, _Call] = {}
        self._writes: dict[Hashable, _Writes] = {}
        self._connection: Connection | None = None
        self._why_offline = ""
        self._sweeper: asyncio.TimerHandle | None = None
        self._received = 0
        self._last_heard = -FOREVER
        self._last_id = 0
        self._bytes = 0

    def make(
        self, op: str, fields: Fields, once: bool = False, key: Hashable = None, extra: float = 0
    ) -> Answer:
        """Sends a request now, or when there is a connection.

        With `once`, a repeat could do harm, so it fails if its connection drops. An ordering `key`
        makes it a write, which is retried in order when the node refuses it for now. `extra` is
        allowed on top of the timeout; FOREVER is for putting back what a lost connection held,
        which is not refused for lack of room either.
        """
        is_full = len(self._calls) >= self.max_pending or self._bytes > MAX_PENDING_BYTES
        if is_full and extra != FOREVER:
            remedy = "await some of them before making more"
            raise BlasterError("full", f"{len(self._calls)} requests are unanswered; {remedy}")
        id = self._last_id = self._last_id + 1
        # The id comes first, where a node finds it even in a request too large to read.
        request = encode({"id": id, "op": op, **fields})
        writes = self._writes.get(key)
        if writes is None and key is not None:
            writes = self._writes[key] = _Writes(key, {})
        deadline = now() + self._timeout + extra
        answer: Answer = asyncio.Future(loop=self._loop)
        call = _Call(id, op, request, fields.get("dedupe"), once, writes, deadline, answer)
        self._calls[id] = call
        self._bytes += len(request)
        if not self._sweeper:
            self._sweeper = after(_SWEEP_PERIOD, self._sweep)
        if not writes:
            self._transmit(call)
            return answer
        writes.calls[id] = call
        if self._connection and not writes.stalled:
            call.in_flight = True
            writes.in_flight += 1
            self._connection.send(request)
        return answer

    def send_unanswered(self, request: bytes, key: Hashable = None) -> bool:
        """Sends a request and keeps no record of it. False if it would have to wait."""
        writes = self._writes.get(key)
        if not self._connection or (writes and writes.stalled):
            return False
        if writes:
            writes.newest_through = self._last_id = self._last_id + 1
        self._connection.send(request)
        return True

    def on_reply(self, reply: Fields) -> None:
        call = self._calls.get(reply.pop("id"))
        if not call:
            return
        if reply.pop("op") == "error":
            return self._refused(call, BlasterError(reply["code"], reply["message"], call.dedupe))
        if writes := call.writes:
            if call.id > writes.newest_through:
                writes.newest_through = call.id
            if writes.stalled:
                self._fail_overtaken(writes, call)
        self._remove(call)
        if not call.answer.done():
            call.answer.set_result(reply)

    def connected(self, connection: Connection) -> None:
        self._connection = connection
        self._why_offline = ""
        for call in list(self._calls.values()):
            self._transmit(call)

    def disconnected(self, reason: BlasterError) -> None:
        self._connection = None
        self._why_offline = reason.message
        for writes in self._writes.values():
            writes.unstall()
        for call in [call for call in self._calls.values() if call.in_flight]:
            call.perhaps_done = True
            call.set_in_flight(False)
            if call.once:
                self._give_up(call, reason.message)

    def fail_all(self, reason: BlasterError) -> None:
        self._connection = None
        for call in list(self._calls.values()):
            self._fail(call, BlasterError(reason.code, reason.message, call.dedupe))

    def unanswered_writes(self) -> list[Answer]:
        return [call.answer for call in self._calls.values() if call.writes]

    def _transmit(self, call: _Call) -> None:
        """A call that its maker has cancelled is not sent again, or at all."""
        if call.answer.cancelled():
            self._remove(call)
        elif self._connection:
            call.set_in_flight(True)
            self._connection.send(call.request)

    def _remove(self, call: _Call) -> None:
        del self._calls[call.id]
        self._bytes -= len(call.request)
        if writes := call.writes:
            del writes.calls[call.id]
            writes.in_flight -= call.in_flight
            if not writes.calls:
                del self._writes[writes.key]
            elif writes.stalled:
                self._restart_when_quiet(writes)

    def _refused(self, call: _Call, error: BlasterError) -> None:
        perhaps_done = error.code == "timeout"
        if not call.writes or not is_transient(error) or (perhaps_done and call.once):
            return self._fail(call, error)
        call.perhaps_done |= perhaps_done
        call.refusal = error.message
        call.refusals += 1
        call.set_in_flight(False)
        call.writes.stalled = True
        if call.id < call.writes.newest_through:
            self._give_up(call, error.message)
        else:
            self._restart_when_quiet(call.writes)

    def _fail_overtaken(self, writes: _Writes, winner: _Call) -> None:
        for call in [call for call in writes.calls.values() if call.id < winner.id]:
            if not call.in_flight:
                self._give_up(call, "a later write overtook it")

    def _restart_when_quiet(self, writes: _Writes) -> None:
        def restart() -> None:
            writes.unstall()
            for call in list(writes.calls.values()):
                self._transmit(call)

        if not writes.in_flight and not writes.timer:
            writes.timer = after(backoff(next(iter(writes.calls.values())).refusals), restart)

    def _sweep(self) -> None:
        """While bytes arrive, a call that was sent is only waiting for a slow line."""
        time = now()
        if self._connection and self._connection.received != self._received:
            self._received, self._last_heard = self._connection.received, time
        is_moving = time < self._last_heard + self._timeout
        for call in [call for call in self._calls.values() if time >= call.deadline]:
            if not (call.in_flight and is_moving):
                cause = self._why_offline or call.refusal or "the node did not answer"
                self._give_up(call, f"{cause} (gave up after {self._timeout} ms)")
        self._sweeper = after(_SWEEP_PERIOD, self._sweep) if self._calls else None

    def _give_up(self, call: _Call, cause: str) -> None:
        unsure = call.in_flight or call.perhaps_done
        code: Code = "timeout" if unsure else "unavailable"
        verdict = "may or may not have been done" if unsure else "was not done"
        self._fail(call, BlasterError(code, f"{call.op} {verdict}: {cause}", call.dedupe))

    def _fail(self, call: _Call, error: BlasterError) -> None:
        self._remove(call)
        if not call.answer.done():
            call.answer.set_exception(error)
