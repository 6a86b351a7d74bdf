"""Time in milliseconds, and ways to wait."""

import asyncio
import random
import time
from collections.abc import Callable
from typing import Any

FOREVER = float("inf")

# Between attempts to reconnect, or to claim, while something is held.
CLAIM_PAUSE = 400


def now() -> float:
    return time.monotonic() * 1000


def after(delay: float, work: Callable[[], object]) -> asyncio.TimerHandle:
    return asyncio.get_running_loop().call_later(delay / 1000, work)


def backoff(failures: int) -> float:
    """From about 50 ms to about 3 s, spread so that a node's clients do not all return at once."""
    return min(50 << min(failures, 6), 3000) * (0.5 + random.random())


def heeded(future: "asyncio.Future[Any]") -> None:
    """Keeps asyncio from logging a failure that nobody has to wait for."""
    future.add_done_callback(lambda done: done.cancelled() or done.exception())


class Waiters:
    """Tasks that sleep until something has changed, and then look for themselves."""

    def __init__(self) -> None:
        self._sleepers: dict[asyncio.Future[None], None] = {}

    def wake(self) -> None:
        if self._sleepers:
            for sleeper in self._sleepers:
                _end_sleep(sleeper)
            self._sleepers.clear()

    async def sleep(self, longest: float = FOREVER) -> None:
        sleeper = asyncio.get_running_loop().create_future()
        self._sleepers[sleeper] = None
        timer = None if longest == FOREVER else after(longest, lambda: _end_sleep(sleeper))
        try:
            await sleeper
        finally:
            self._sleepers.pop(sleeper, None)
            if timer:
                timer.cancel()


def _end_sleep(sleeper: "asyncio.Future[None]") -> None:
    if not sleeper.done():
        sleeper.set_result(None)
