"""The client's methods for queues, buckets and elections."""

import asyncio
from collections.abc import Callable, Sequence

from .calls import Answer
from .ephemerals import EphemeralValues
from .leases import USUAL_TERM, Leases
from .records import Changed, Election, Enqueued, Job, JobResult, JobState, Peeked, Progress
from .records import Pulled, QueueSettings, Report, Scheduled, StoredJob, with_list
from .session import Session
from .wire import Data, Headers, given, with_payload
from .worker import Handler, OnError, Worker, WorkOptions, wake
from .writes import Write


class QueueOps:
    _session: Session
    _values: EphemeralValues
    _leases: Leases
    _workers: set[Worker]

    @Write("queue", Enqueued)
    def enqueue(
        self,
        *,
        queue: str,
        data: Data = "",
        domain: str | None = None,
        contentType: str | None = None,
        headers: Headers | None = None,
        priority: int | None = None,
        delay: int | None = None,
        at: int | None = None,
        ttl: int | None = None,
        maxAttempts: int | None = None,
        key: str | None = None,
        unique: str | None = None,
        dedupe: str | None = None,
    ) -> None:
        """Makes one job, however often it has to be sent."""

    async def modify(
        self,
        *,
        queue: str,
        job: str,
        domain: str | None = None,
        priority: int | None = None,
        delay: int | None = None,
        data: Data | None = None,
        contentType: str | None = None,
        headers: Headers | None = None,
    ) -> None:
        fields = with_payload(given(locals()), self._session.max_payload)
        await self._session.call("modify", fields, once=True)

    async def cancel(self, *, queue: str, job: str, domain: str | None = None) -> None:
        await self._session.call("cancel", given(locals()), once=True)

    def work(
        self,
        handler: Handler,
        *,
        queue: str | None = None,
        queues: Sequence[str] = (),
        domain: str = "",
        name: str | None = None,
        concurrency: int = 1,
        lease: int = USUAL_TERM,
        retry_delay: Callable[[Job], float] | None = None,
        on_error: OnError | None = None,
    ) -> Worker:
        """Calls `handler` with each job or bucket until the worker is stopped.

        Returning completes the job, with any value as its result. Raising fails it; see also Snooze
        and GiveUp. If the lease is lost, `job.lost` is set and an async handler is cancelled.
        """
        names = [queues] if isinstance(queues, str) else list(queues)
        if queue is not None:
            names.append(queue)
        options = WorkOptions(domain, names, name, concurrency, lease, retry_delay, on_error)
        return Worker(self._session, self._workers, options, handler)

    async def pull(
        self,
        *,
        queue: str | None = None,
        queues: Sequence[str] | None = None,
        domain: str | None = None,
        max: int | None = None,
        wait: int | None = None,
        lease: int | None = None,
    ) -> Pulled:
        answer = self._session.call("pull", given(locals()), extra=wait or 0)
        if not self._session.pulls_itself:
            self._session.pulls_itself = True
            wake(self._workers)
        try:
            pulled = with_list(Pulled, await asyncio.shield(answer), "jobs", Job)
        except asyncio.CancelledError:
            answer.add_done_callback(self._give_back)
            raise
        for job in pulled.jobs:
            self._leases.hold(job.receipt, lease)
        return pulled

    def _give_back(self, pulled: Answer) -> None:
        """A `pull` cannot be taken back, and nobody waits for its jobs any more."""
        for job in () if pulled.exception() else pulled.result()["jobs"]:
            self._session.try_call("fail", {"receipt": job["receipt"], "snooze": True, "delay": 0})

    async def done(
        self,
        *,
        receipt: str | None = None,
        receipts: Sequence[str] | None = None,
        data: Data | None = None,
        contentType: str | None = None,
        headers: Headers | None = None,
    ) -> None:
        fields = with_payload(given(locals()), self._session.max_payload)
        await self._session.call("done", fields, key=object())
        for one in receipts or [receipt or ""]:
            self._leases.ended(one)

    async def fail(
        self,
        *,
        receipt: str,
        delay: int | None = None,
        reason: str | None = None,
        snooze: bool | None = None,
        dead: bool | None = None,
    ) -> None:
        await self._session.call("fail", given(locals()), once=True, key=object())
        self._leases.ended(receipt)

    async def extend(
        self, *, receipt: str, lease: int | None = None, progress: Progress | None = None
    ) -> None:
        await self._session.call("extend", given(locals()))
        self._leases.extended(receipt, lease)

    async def result(
        self, *, queue: str, job: str, domain: str | None = None, wait: int | None = None
    ) -> JobResult:
        return JobResult(await self._session.call("result", given(locals()), extra=wait or 0))

    async def stats(self, *, queue: str, domain: str | None = None) -> Report:
        return Report(await self._session.call("stats", given(locals())))

    async def peek(
        self,
        *,
        queue: str,
        domain: str | None = None,
        job: str | None = None,
        state: JobState | None = None,
        limit: int | None = None,
        page: str | None = None,
    ) -> Peeked:
        return with_list(
            Peeked, await self._session.call("peek", given(locals())), "jobs", StoredJob
        )

    async def retry(
        self, *, queue: str, domain: str | None = None, job: str | None = None
    ) -> Changed:
        return Changed(await self._session.call("retry", given(locals()), once=True))

    async def purge(self, *, queue: str, state: JobState, domain: str | None = None) -> Changed:
        return Changed(await self._session.call("purge", given(locals()), once=True))

    async def configure(
        self,
        *,
        queue: str,
        domain: str | None = None,
        maxAttempts: int | None = None,
        aging: int | None = None,
        paused: bool | None = None,
        rate: int | None = None,
        per: int | None = None,
        concurrency: int | None = None,
        backoff: int | None = None,
        timeLimit: int | None = None,
        keepResults: int | None = None,
    ) -> QueueSettings:
        return QueueSettings(await self._session.call("configure", given(locals())))

    async def schedule(
        self,
        *,
        name: str,
        queue: str,
        data: Data = "",
        cron: str | None = None,
        timezone: str | None = None,
        every: int | None = None,
        domain: str | None = None,
        contentType: str | None = None,
        headers: Headers | None = None,
        priority: int | None = None,
        ttl: int | None = None,
        maxAttempts: int | None = None,
        key: str | None = None,
        unique: str | None = None,
    ) -> Scheduled:
        fields = with_payload(given(locals()), self._session.max_payload)
        return Scheduled(await self._session.call("schedule", fields))

    async def unschedule(self, *, name: str, domain: str | None = None) -> Changed:
        return Changed(await self._session.call("unschedule", given(locals()), once=True))

    async def buckets(
        self,
        *,
        queue: str,
        count: int,
        domain: str | None = None,
        period: int | None = None,
        replace: bool | None = None,
    ) -> None:
        await self._session.call("buckets", given(locals()))

    async def elect(
        self,
        *,
        name: str,
        domain: str | None = None,
        candidate: str | None = None,
        lease: int | None = None,
        wait: int | None = None,
    ) -> Election:
        """A leadership ends if its connection stays broken for `linger`: watch `on_state`."""
        election = Election(await self._session.call("elect", given(locals()), extra=wait or 0))
        if election.receipt:
            self._leases.hold(election.receipt, lease)
        return election
