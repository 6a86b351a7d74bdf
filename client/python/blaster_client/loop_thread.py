"""An event loop in a thread of its own, for callers that block."""

import asyncio
import concurrent.futures
import os
import threading
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from .errors import BlasterError, closed
from .timing import Waiters

T = TypeVar("T")
Work = Callable[[], Coroutine[Any, Any, T]]


class LoopThread:
    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._process = os.getpid()
        self._lock = threading.RLock()  # A signal's handler may submit, too.
        self._waiting: list[tuple[Work[Any], concurrent.futures.Future[Any]]] = []
        self._tasks: dict[concurrent.futures.Future[Any], asyncio.Task[None]] = {}
        self._finished = Waiters()
        self._awaiting_room = 0
        self._ended = False
        self._thread = threading.Thread(target=self._run, name="blaster-client", daemon=True)
        self._thread.start()

    def submit(self, work: Work[T]) -> "concurrent.futures.Future[T]":
        """Work begins in the order submitted. What comes in a burst shares one wake-up."""
        if os.getpid() != self._process:
            raise BlasterError(
                "closed", "the client was made before a fork; connect again after it"
            )
        future: concurrent.futures.Future[T] = concurrent.futures.Future()
        future.set_running_or_notify_cancel()
        with self._lock:
            if self._ended:
                raise closed()
            self._waiting.append((work, future))
            if len(self._waiting) == 1:
                self._loop.call_soon_threadsafe(self._begin_waiting)
        return future

    def call(self, work: Work[T]) -> T:
        if threading.current_thread() is self._thread:
            message = "this runs on the client's own thread, so it cannot wait for the client"
            raise BlasterError("bad_request", message)
        future = self.submit(work)
        try:
            return future.result()
        finally:
            with self._lock:
                if not future.done() and not self._ended:  # After Ctrl-C, say.
                    self._loop.call_soon_threadsafe(self._cancel, future)

    def await_room(self, most: int) -> None:
        """Once so much work is unfinished, waits for half of it, as threads are costly to wake."""
        if len(self._tasks) + len(self._waiting) >= most:
            self.call(lambda: self._await_fewer(most // 2))

    def end(self) -> None:
        """Lets the work that has begun come to its end."""
        with self._lock:
            if not self._ended:
                self._ended = True
                self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()

    def _run(self) -> None:
        self._loop.run_forever()
        if tasks := asyncio.all_tasks(self._loop):
            self._loop.run_until_complete(asyncio.wait(tasks))
        self._loop.run_until_complete(self._loop.shutdown_asyncgens())
        self._loop.close()

    def _begin_waiting(self) -> None:
        with self._lock:
            waiting, self._waiting = self._waiting, []
        for work, future in waiting:
            self._tasks[future] = self._loop.create_task(self._perform(work, future))

    def _cancel(self, future: "concurrent.futures.Future[Any]") -> None:
        if task := self._tasks.pop(future, None):
            task.cancel()

    async def _perform(self, work: Work[T], future: "concurrent.futures.Future[T]") -> None:
        try:
            future.set_result(await work())
        except Exception as error:
            future.set_exception(error)
        finally:
            self._tasks.pop(future, None)
            self._finished.wake()

    async def _await_fewer(self, most: int) -> None:
        self._awaiting_room += 1
        try:
            while len(self._tasks) - self._awaiting_room > most:
                await self._finished.sleep()
        finally:
            self._awaiting_room -= 1
