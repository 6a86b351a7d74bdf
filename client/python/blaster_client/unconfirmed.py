"""Publishes that get no answer of their own.

A node reads in order, so the answer to a `ping` shows that it has read all those before it; until
then they count against the window. One that cannot be sent at once, in its place, becomes a
memory-only call, so that Calls keeps the order of both kinds.
"""

import asyncio
from collections.abc import Callable

from .calls import MAX_PENDING_BYTES, Answer, Calls, ordering_key
from .errors import BlasterError
from .timing import Waiters
from .wire import Fields, encode

# The window is in bytes. Small publishes count as larger, so that their number is bounded too.
_WINDOW = 16 << 20
_MOST_PUBLISHES = 10_000
_PINGS_PER_WINDOW = 10


class Unconfirmed:
    def __init__(self, calls: Calls, on_error: Callable[[BaseException], None]) -> None:
        self._calls = calls
        self._on_error = on_error
        self._least = _WINDOW // min(_MOST_PUBLISHES, calls.max_pending) + 1
        self._unsettled: set[Answer] = set()  # Pings, and publishes that became calls.
        self._pings = 0
        self._unread = 0
        self._unpinged = 0
        self._room = Waiters()
        self._used = False
        self._failure: BaseException | None = None
        self._flushes = 0
        self._reported = False  # A failure, since the last ping or call was made.

    async def publish(self, fields: Fields) -> None:
        """Returns when there is room for another."""
        if self._unread > MAX_PENDING_BYTES:
            raise BlasterError("full", "too many publishes are unread; await each one")
        request, key = encode("publish", fields), ordering_key("topic", fields)
        weight = max(len(request), self._least)
        if self._calls.send_unanswered(request, key):
            self._unpinged += weight
            if not self._pings or self._unpinged * _PINGS_PER_WINDOW >= _WINDOW:
                self._ping()
        else:
            answer = self._calls.make("publish", fields | {"persistent": False}, once=True, key=key)
            self._track(answer, weight, is_ping=False)
        self._used = True
        self._unread += weight
        while self._unread >= _WINDOW:
            await self._room.sleep()

    def refused(self, error: Fields) -> None:
        """For an error with no id. One that comes when all are read has no flush to fail."""
        if self._pings:
            message = f"an unconfirmed publish was refused: {error['message']}"
            self._fail(BlasterError(error["code"], message))
        elif self._used:
            self._report(BlasterError(error["code"], error["message"]))

    def disconnected(self, reason: BlasterError) -> None:
        if self._pings:
            message = f"unconfirmed publishes may have been lost: {reason.message}"
            self._fail(BlasterError("timeout", message))
        self._release(self._unpinged)
        self._unpinged = 0

    def unsettled(self) -> list[Answer]:
        """Once these have ended, all publishes so far are read or have failed."""
        if self._unpinged:
            self._ping()
        return list(self._unsettled)

    async def flush(self) -> None:
        """Flushes that wait at the same time all hear of a failure, since it may be any one's."""
        self._flushes += 1
        try:
            if answers := self.unsettled():
                await asyncio.wait(answers)
        finally:
            self._flushes -= 1
        failure = self._failure
        if not self._flushes:
            self._failure = None
        if failure:
            raise failure

    def _ping(self) -> None:
        """It has no deadline: a node that reads slowly must slow the publisher."""
        weight, self._unpinged = self._unpinged, 0
        self._pings += 1
        self._track(self._calls.upkeep("ping", {}), weight, is_ping=True)

    def _track(self, answer: Answer, weight: int, is_ping: bool) -> None:
        def settle(_: Answer) -> None:
            self._unsettled.remove(answer)
            self._pings -= is_ping
            self._release(weight)
            # A ping fails with its connection, which `disconnected` reports.
            if (error := answer.exception()) and not is_ping:
                self._fail(error)
            if self._unpinged and not self._pings:
                self._ping()

        self._unsettled.add(answer)
        self._reported = False
        answer.add_done_callback(settle)

    def _release(self, weight: int) -> None:
        self._unread -= weight
        self._room.wake()

    def _fail(self, error: BaseException) -> None:
        self._failure = self._failure or error
        self._report(error)

    def _report(self, error: BaseException) -> None:
        if not self._reported:
            self._on_error(error)
        self._reported = True
