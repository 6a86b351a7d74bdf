"""Events that wait for the application."""

import collections
from typing import TypeVar

from .errors import is_closed
from .records import Event
from .timing import FOREVER, Waiters, now

S = TypeVar("S", bound="Stream")


class Stream:
    """Read it with `async for`. It stays open until `close`, or the end of its `async with`."""

    def __init__(self) -> None:
        self.finished = False  # No further events will be added.
        self.discards = 0  # How often the unread events were dropped.
        self._unread: collections.deque[Event] = collections.deque()
        self._bytes = 0
        self._awaits_room = False
        self._error: BaseException | None = None
        self._readers = Waiters()

    def __aiter__(self: S) -> S:
        return self

    async def __anext__(self) -> Event:
        if not self._unread and not await self._await_events(FOREVER):
            raise StopAsyncIteration
        return self._take()

    async def next(self, timeout: float = FOREVER) -> Event | None:
        """The next event. None after `timeout` milliseconds, or once the stream is closed."""
        return self._take() if await self._await_events(timeout) else None

    async def take(self, most: int, timeout: float = FOREVER) -> list[Event]:
        """As `next`, but returns up to `most` of the events that are there."""
        await self._await_events(timeout)
        if most < len(self._unread):
            return [self._take() for _ in range(most)]
        events = list(self._unread)
        self._unread.clear()
        self._bytes = 0
        if self._awaits_room:
            self._on_room()
        return events

    async def close(self) -> None:
        """Ends the loop, and drops what is unread."""
        self._discard()
        self._finish(None)

    async def __aenter__(self: S) -> S:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _await_events(self, timeout: float) -> bool:
        deadline = now() + timeout
        while not self._unread and not self.finished and (left := deadline - now()) > 0:
            await self._readers.sleep(left)
        if not self._unread and self._error:
            raise self._error
        return bool(self._unread)

    def _push(self, event: Event) -> None:
        if not self._unread:  # Otherwise no reader sleeps.
            self._readers.wake()
        self._unread.append(event)
        self._bytes += len(event.data) + len(event.meta or "")

    def _take(self) -> Event:
        event = self._unread.popleft()
        self._bytes -= len(event.data) + len(event.meta or "")
        if self._awaits_room:
            self._on_room()
        return event

    def _on_room(self) -> None:
        """Events were read while `_awaits_room`."""

    def _discard(self, but: str = "") -> None:
        """`but` is an op without a payload, whose events stay."""
        self._unread = collections.deque(event for event in self._unread if event.op == but)
        self._bytes = 0
        self.discards += 1

    def _finish(self, error: BaseException | None) -> None:
        """Ends the loop once the unread events are read, raising `error` unless it is `closed`."""
        if not self.finished:
            self.finished = True
            self._error = None if is_closed(error) else error
            self._readers.wake()
