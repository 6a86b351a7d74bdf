"""An event loop in a thread of its own, for callers that block."""

import asyncio
import collections
import contextlib
import contextvars
import functools
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

from .errors import BlasterError, closed
from .lazy_future import LazyFuture

T = TypeVar("T")
Work = Callable[[], Coroutine[Any, Any, T]]
# A future, and a function with its argument. If that raises, the future gets the exception.
Errand = tuple[Future[Any], Callable[[Any], object], Any]

_BURST_SECONDS = 0.001

_forks = 0  # Shows most forks without the system call that asking for the process id takes.


def _count_fork() -> None:
    global _forks
    _forks += 1


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_count_fork)


class LoopThread:
    def __init__(self) -> None:
        self.errands: collections.deque[Errand] = collections.deque()
        self.before_burst: Callable[[], None] = lambda: None  # When several errands are to run.
        self._loop = asyncio.new_event_loop()
        self._process, self._forks = os.getpid(), _forks
        # The loop comes for the errands with no further wake-up. It clears this before it looks,
        # and others read it after they have added one, so none is left behind.
        self._will_look = False
        self._next_look: asyncio.TimerHandle | None = None
        self._lock = threading.RLock()  # For the end. A signal's handler may post, too.
        self._ended = False
        self._unfinished = 0
        self._context = contextvars.Context()  # Work inherits nothing from who woke the loop.
        self._thread = threading.Thread(target=self._run, name="blaster-client", daemon=True)
        self._thread.start()

    def is_current(self) -> bool:
        return threading.current_thread() is self._thread

    def post(self, errand: Errand, is_awaited: bool = False) -> None:
        """Errands are run in the order posted. Those that come in a burst share one wake-up."""
        self.errands.append(errand)
        if self._will_look and not is_awaited and self._forks == _forks:
            return
        if os.getpid() != self._process:
            message = "the client was made before a fork; connect again after it"
            raise BlasterError("closed", message)
        with self._lock:
            if not self._ended:
                self._will_look = True
                self._loop.call_soon_threadsafe(self._run_errands, context=self._context)
                return
        with contextlib.suppress(ValueError):  # Unless the loop's last look has found it.
            self.errands.remove(errand)
            raise closed()

    def expect_burst(self) -> None:
        """In the loop: it looks for errands again shortly, so they need not wake it.

        Each wake-up passes the interpreter from thread to thread, and cuts a burst short.
        """
        if self._next_look:
            self._next_look.cancel()
        if not self._ended:
            self._will_look = True
            self._next_look = self._loop.call_later(_BURST_SECONDS, self._run_errands)

    def submit(self, work: Work[T], is_awaited: bool = False) -> Future[T]:
        """The work runs in no task, so it has begun before the next errand is run.

        It cannot be cancelled, and may await only futures that nothing else awaits.
        """
        future: Future[T] = LazyFuture()
        self.post((future, functools.partial(self._begin, work), future), is_awaited)
        return future

    def call(self, work: Work[T]) -> T:
        """Runs any work in a task, which is cancelled if the caller stops waiting."""
        if self.is_current():
            message = "this runs on the client's own thread, so it cannot wait for the client"
            raise BlasterError("bad_request", message)
        tasks: list[asyncio.Task[T]] = []

        async def in_task() -> T:
            tasks.append(self._loop.create_task(work()))
            return await tasks[0]

        future = self.submit(in_task, is_awaited=True)
        try:
            return future.result()
        finally:
            if not future.done():  # After Ctrl-C, say.
                with contextlib.suppress(BlasterError):
                    self.post((Future(), lambda it: it[0].cancel(), tasks))

    def end(self) -> None:
        """Lets the work that has begun come to its end."""
        with self._lock:
            if not self._ended:
                self._ended = True
                self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()

    def _run(self) -> None:
        self._loop.run_forever()
        self._loop.run_until_complete(self._finish())
        self._loop.run_until_complete(self._loop.shutdown_asyncgens())
        self._loop.close()

    async def _finish(self) -> None:
        self._run_errands()
        while (tasks := asyncio.all_tasks() - {asyncio.current_task()}) or self._unfinished:
            await (asyncio.wait(tasks) if tasks else asyncio.sleep(0))

    def _run_errands(self) -> None:
        self._will_look = False
        if len(self.errands) > 1:
            self.before_burst()
        for _ in range(len(self.errands)):
            try:
                future, function, argument = self.errands.popleft()
            except IndexError:
                return  # At the end, a poster has taken its own back.
            try:
                function(argument)
            except Exception as error:
                future.set_exception(error)

    def _begin(self, work: Work[T], future: Future[T]) -> None:
        self._unfinished += 1
        self._step(_performed(work, future))

    def _step(self, steps: Coroutine[Any, Any, None], _: object = None) -> None:
        """Runs the work up to the next future that it awaits."""
        try:
            awaited = steps.send(None)
        except StopIteration:
            self._unfinished -= 1
        else:
            awaited.add_done_callback(functools.partial(self._step, steps), context=self._context)


async def _performed(work: Work[T], future: Future[T]) -> None:
    try:
        result = await work()
    except (Exception, asyncio.CancelledError) as error:
        future.set_exception(error)
    else:
        future.set_result(result)
