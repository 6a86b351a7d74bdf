"""An event loop in a thread of its own, for callers that block."""

import asyncio
import contextvars
import functools
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

from .errors import BlasterError, closed
from .lazy_future import LazyFuture
from .timing import Waiters, after

T = TypeVar("T")
Work = Callable[[], Coroutine[Any, Any, T]]

_STREAM = 16  # With more work unfinished than this, yet more is likely to follow.
_LOOK_PAUSE = 1


class LoopThread:
    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._process = os.getpid()
        self._lock = threading.RLock()  # A signal's handler may submit, too.
        self._waiting: list[tuple[Work[Any], Future[Any]]] = []
        self._will_look = False  # The loop comes for what is waiting, with no further wake-up.
        self._next_look: asyncio.TimerHandle | None = None
        self._unfinished = 0
        self._most_awaited = 0  # Whoever waits for less unfinished work is content with this much.
        self._fewer = Waiters()
        self._context = contextvars.Context()  # Work inherits nothing from who woke the loop.
        self._ended = False
        self._thread = threading.Thread(target=self._run, name="blaster-client", daemon=True)
        self._thread.start()

    def submit(self, work: Work[T], urgent: bool = False) -> Future[T]:
        """Work begins in the order submitted. What comes in a burst shares one wake-up.

        It runs in no task, as one costs as much as a publish. So it cannot be cancelled, and may
        await only futures that nothing else awaits.
        """
        if os.getpid() != self._process:
            raise BlasterError(
                "closed", "the client was made before a fork; connect again after it"
            )
        future: Future[T] = LazyFuture(self._lock)
        with self._lock:
            if self._ended:
                raise closed()
            self._waiting.append((work, future))
            if urgent or not self._will_look:
                self._will_look = True
                self._loop.call_soon_threadsafe(self._begin_waiting, context=self._context)
        return future

    def call(self, work: Work[T]) -> T:
        """Runs any work in a task, which is cancelled if the caller stops waiting."""
        if threading.current_thread() is self._thread:
            message = "this runs on the client's own thread, so it cannot wait for the client"
            raise BlasterError("bad_request", message)
        tasks: list[asyncio.Task[T]] = []

        async def in_task() -> T:
            tasks.append(self._loop.create_task(work()))
            return await tasks[0]

        future = self.submit(in_task, urgent=True)
        try:
            return future.result()
        finally:
            with self._lock:
                if not future.done() and not self._ended:  # After Ctrl-C, say.
                    self._loop.call_soon_threadsafe(lambda: [task.cancel() for task in tasks])

    def await_room(self, most: int) -> None:
        """Once so much work is unfinished, waits for half of it, as threads are costly to wake."""
        if self._unfinished + len(self._waiting) >= most:
            self.call(lambda: self._await_room(most // 2))

    def end(self) -> None:
        """Lets the work that has begun come to its end."""
        with self._lock:
            if not self._ended:
                self._ended = True
                self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()

    def _run(self) -> None:
        self._loop.run_forever()
        self._loop.call_soon(self._begin_waiting)
        self._loop.run_until_complete(self._await_fewer(0))
        if tasks := asyncio.all_tasks(self._loop):
            self._loop.run_until_complete(asyncio.wait(tasks))
        self._loop.run_until_complete(self._loop.shutdown_asyncgens())
        self._loop.close()

    def _begin_waiting(self) -> None:
        """In a stream of work it comes back by itself, as threads that take turns are slow."""
        if self._next_look:
            self._next_look.cancel()
        with self._lock:
            waiting, self._waiting = self._waiting, []
            self._unfinished += len(waiting)
            self._will_look = bool(waiting) and self._unfinished > _STREAM
            if self._will_look:
                self._next_look = after(_LOOK_PAUSE, self._begin_waiting)
        for work, future in waiting:
            self._step(_performed(work, future))

    def _step(self, steps: Coroutine[Any, Any, None], _: object = None) -> None:
        """Runs the work up to the next future that it awaits."""
        try:
            awaited = steps.send(None)
        except StopIteration:
            self._unfinished -= 1
            if self._unfinished <= self._most_awaited:
                self._fewer.wake()
        else:
            awaited.add_done_callback(functools.partial(self._step, steps), context=self._context)

    async def _await_room(self, most: int) -> None:
        self._unfinished -= 1  # Or enough threads that wait here would wait for each other.
        if self._unfinished <= most:
            self._fewer.wake()
        try:
            await self._await_fewer(most)
        finally:
            self._unfinished += 1

    async def _await_fewer(self, most: int) -> None:
        self._most_awaited = max(self._most_awaited, most)
        while self._unfinished > most:
            await self._fewer.sleep()


async def _performed(work: Work[T], future: Future[T]) -> None:
    try:
        result = await work()
    except (Exception, asyncio.CancelledError) as error:
        future.set_exception(error)
    else:
        future.set_result(result)
