"""The worker loop.

It pulls only as many jobs as it has free slots, so it never holds a job that it is not running.
With a slot free it waits for `ready`. While a connection holds a job, a node sends that only for
the queues that have been pulled in vain since the connection last got one.
"""

import asyncio
import contextvars
import inspect
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

from .errors import BlasterError, GiveUp, Snooze, is_closed, is_transient, logger, positive
from .kept_lease import KeptLease
from .records import Job, RunningJob
from .session import Session, State
from .timing import FOREVER, Waiters, backoff, heeded, now
from .wire import Fields, result_of, sendable_text, with_payload

Handler = Callable[[RunningJob], object]
OnError = Callable[[BaseException, Job | None], object]

_IDLE_POLL = 900_000  # `ready` wakes a worker; polls cost on a metered line.
_SHARED_POLL = 5000  # The application's own pulls keep `ready` away.
_BUSY_WAIT = 1000  # Brief, as a pull cannot be taken back when stopping.
_MAX_PULL = 1000
_MAX_REASON_CHARS = 4000
_TOO_LATE = ("stale_lease", "closed")

# In a handler, its worker, which it must not wait for.
in_handler: "contextvars.ContextVar[Worker | None]" = contextvars.ContextVar("worker", default=None)


@dataclass(frozen=True)
class WorkOptions:
    domain: str
    queues: list[str]
    name: str | None
    concurrency: int
    lease: int
    retry_delay: Callable[[Job], float] | None
    on_error: OnError | None

    def __post_init__(self) -> None:
        positive("concurrency", self.concurrency)
        positive("lease", self.lease)
        if not self.queues:
            raise BlasterError("bad_request", "a worker needs `queue` or `queues`")


@contextmanager
def stopping_on_signals(stop: Callable[[], object]) -> Iterator[None]:
    """The first SIGTERM or SIGINT calls `stop`, and a second ends the process."""

    def on_signal(*_: object) -> None:
        for number in former:
            signal.signal(number, signal.SIG_DFL)
        stop()

    is_main = threading.current_thread() is threading.main_thread()
    former = {it: signal.getsignal(it) for it in (signal.SIGTERM, signal.SIGINT) if is_main}
    for number in former:
        signal.signal(number, on_signal)
    try:
        yield
    finally:
        for number, handler in former.items():
            signal.signal(number, handler)


def wake(workers: "set[Worker]") -> None:
    """Has them look again, as their connection may no longer be told `ready`."""
    for worker in workers:
        worker._wake()


class Worker:
    def __init__(
        self, session: Session, workers: "set[Worker]", options: WorkOptions, handler: Handler
    ) -> None:
        """Use Client.work. This one is among the client's `workers` until it has finished."""
        if not callable(handler):
            raise BlasterError("bad_request", "a worker needs a function to call with each job")
        session.check_open()
        self._session = session
        self._workers = workers
        self._options = options
        self._handler = handler
        self._is_async = inspect.iscoroutinefunction(handler)
        self._threads = ThreadPoolExecutor(options.concurrency, "blaster-worker")
        self._running: set[asyncio.Task[None]] = set()  # Jobs that are not reported yet.
        self._busy = 0  # Handlers that have not ended.
        self._changes = Waiters()
        self._has_changed = False
        self._had_jobs = False  # In the last pull.
        self._stopping = False
        self._registered = False
        workers.add(self)
        self._task = asyncio.create_task(self._run())
        heeded(self._task)

    def stop(self) -> "asyncio.Future[None]":
        """Takes no more jobs. The result may be awaited, as that of `wait`.

        In a job's handler that does not wait, or handlers could wait for each other.
        """
        self._stopping = True
        self._wake()
        if in_handler.get():
            return asyncio.ensure_future(asyncio.sleep(0))
        heeded(finished := asyncio.shield(self._task))
        return finished

    async def wait(self) -> None:
        """Until it has stopped and its jobs are reported. Raises if it could not go on."""
        await asyncio.shield(self._task)

    async def run(self) -> None:
        """As `wait`, and SIGTERM or SIGINT stops it."""
        loop = asyncio.get_running_loop()
        with stopping_on_signals(lambda: loop.call_soon_threadsafe(self.stop)):
            await self.wait()

    def _wake(self) -> None:
        self._has_changed = True
        self._changes.wake()

    def _on_event(self, frame: Fields) -> None:
        if frame.get("queue") in self._options.queues:
            self._wake()

    def _on_state(self, state: State, reason: BlasterError | None) -> None:
        self._registered = False
        self._wake()

    def _holds_jobs(self) -> bool:
        return bool(self._running)

    async def _run(self) -> None:
        session = self._session
        session.listeners.add(self._on_event)
        session.holders.add(self._holds_jobs)
        unwatch = session.watch(self._on_state)
        try:
            await self._loop()
        finally:
            session.listeners.remove(self._on_event)
            if leaving := self._unregister():
                await session.while_connected([leaving])
            if self._running:
                await asyncio.wait(self._running)
            unwatch()
            session.holders.remove(self._holds_jobs)
            self._workers.remove(self)
            self._threads.shutdown(wait=False)

    def _unregister(self) -> "asyncio.Future[Fields] | None":
        """The node counts connections, so a queue that another worker here serves is kept."""
        was_registered, self._registered = self._registered, False
        domain, queues = self._options.domain, set(self._options.queues)
        for other in self._workers:
            if other._registered and other._options.domain == domain:
                queues.difference_update(other._options.queues)
        if not was_registered or not queues:
            return None
        return self._session.try_call("worker", {"domain": domain, "queues": queues, "stop": True})

    async def _loop(self) -> None:
        failures = 0
        while not self._stopping:
            self._has_changed = False
            try:
                pause, failures = await self._fill_slots(), 0
            except BlasterError as error:
                if is_closed(error):
                    return
                is_fatal = not is_transient(error) and error.code != "full"
                if is_fatal or (not failures and self._session.state == "connected"):
                    self._report(error, None)
                if is_fatal:
                    raise
                pause, failures = backoff(failures), failures + 1
            if pause > 0 and not self._has_changed:
                await self._changes.sleep(pause)

    async def _fill_slots(self) -> float:
        """Starts what jobs it can, and says how long to sleep if nothing happens."""
        options = self._options
        free = min(options.concurrency - self._busy, _MAX_PULL)
        if not free or self._session.state == "reconnecting":
            return FOREVER
        request: Fields = {"domain": options.domain, "queues": options.queues}
        if not self._registered:
            await self._session.call("worker", request | {"name": options.name or ""}, once=True)
            self._registered = self._session.state == "connected"
            return 0
        # More jobs are likely to follow. But a waiting pull keeps `ready` from the other workers.
        wait = _BUSY_WAIT if self._had_jobs and self._busy and len(self._workers) == 1 else 0
        asked = now()
        request |= {"max": free, "lease": options.lease, "wait": wait}
        reply = await self._session.call("pull", request, once=True, extra=wait)
        self._had_jobs = bool(reply["jobs"])
        for job in reply["jobs"]:
            self._start(RunningJob(job), asked)
        if self._had_jobs:
            wake(self._workers)
            return 0
        idle = _SHARED_POLL if self._session.pulls_itself else _IDLE_POLL
        return float(min(reply.get("retryIn", FOREVER), idle))

    def _start(self, job: RunningJob, pulled_at: float) -> None:
        def on_end(task: "asyncio.Task[None]") -> None:
            self._running.remove(task)
            self._wake()
            if not task.cancelled() and (error := task.exception()):
                self._report(error, job)

        self._busy += 1
        task = asyncio.create_task(self._perform(job, pulled_at))
        self._running.add(task)
        task.add_done_callback(on_end)

    async def _perform(self, job: RunningJob, pulled_at: float) -> None:
        try:
            value = await self._handle(job, pulled_at)
        except Exception as error:
            if not job.lost.is_set():
                await self._finish("fail", job, self._failure(job, error))
            if not isinstance(error, Snooze):
                raise
        else:
            await self._complete(job, value)  # Even after a lost lease: it may not be taken yet.

    async def _handle(self, job: RunningJob, pulled_at: float) -> object:
        """The slot is free once the handler has ended, so the next pull follows the report."""
        waiting: asyncio.Future[object] | None = None

        def on_loss() -> None:
            job.lost.set()
            if waiting:
                waiting.cancel()

        lease = KeptLease(self._session, job, self._options.lease, pulled_at, on_loss)
        job.lost, job.progress = threading.Event(), lease.report
        in_handler.set(self)
        try:
            value = await self._call_handler(job)
            if not inspect.isawaitable(value):
                return value
            await asyncio.wait([waiting := asyncio.ensure_future(value)])
            if waiting.cancelled():
                raise lease.loss or RuntimeError("the handler was cancelled")
            return waiting.result()
        finally:
            lease.release()
            self._busy -= 1
            self._wake()

    async def _call_handler(self, job: RunningJob) -> object:
        """A plain function runs in a thread, so that leases are extended while it blocks."""

        def call() -> object:
            try:
                return self._handler(job)
            except (StopIteration, SystemExit, KeyboardInterrupt) as unfit:  # For an event loop.
                raise RuntimeError(f"the handler raised {unfit!r}") from unfit

        if self._is_async:
            return call()
        context = contextvars.copy_context()
        return await asyncio.get_running_loop().run_in_executor(self._threads, context.run, call)

    async def _complete(self, job: Job, value: object) -> None:
        """A result that cannot be kept is no reason to run the job again."""
        try:
            result = with_payload(result_of(value), self._session.max_payload)
            await self._finish("done", job, result)
        except Exception as error:
            is_too_late = isinstance(error, BlasterError) and error.code in _TOO_LATE
            if value is not None and not is_too_late:
                await self._finish("done", job, {})
            raise

    async def _finish(self, op: str, job: Job, fields: Fields) -> None:
        request = {"receipt": job.receipt} | fields
        await self._session.call(op, request, once=op == "fail", key=job.receipt, is_upkeep=True)

    def _failure(self, job: Job, error: Exception) -> Fields:
        if isinstance(error, Snooze):
            return {"snooze": True, "delay": error.delay}
        if isinstance(error, GiveUp):
            return {"dead": True, "reason": sendable_text(str(error), _MAX_REASON_CHARS)}
        reason = sendable_text(f"{type(error).__name__}: {error}", _MAX_REASON_CHARS)
        if retry_delay := self._options.retry_delay:
            return {"reason": reason, "delay": max(round(retry_delay(job)), 0)}
        if job.backoff:
            return {"reason": reason}
        return {"reason": reason, "delay": min(500 << min(job.attempt, 7), 60_000)}

    def _report(self, error: BaseException, job: Job | None) -> None:
        if on_error := self._options.on_error:
            asyncio.get_running_loop().call_soon(on_error, error, job)
        else:
            trace = None if isinstance(error, (BlasterError, GiveUp)) else error
            logger.error("%s: %s", f"job {job.job}" if job else "worker", error, exc_info=trace)
