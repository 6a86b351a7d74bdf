"""The lease of a job whose handler is running.

It is extended every third of its term, at once on a new connection, and soon when there is progress
to report. It counts as lost when it may be another's: a whole term has passed unconfirmed, or a
lost connection's linger has. An ordinary job waits its whole term for a node that has stopped, as
that usually comes back. It also waits for an `extend` that a busy line holds up, since the node
keeps the lease meanwhile. A bucket must never have two workers, so it waits for neither.
"""

import asyncio
import functools
import math
from collections.abc import Callable

from .calls import Answer
from .errors import BlasterError, is_transient
from .records import Job, Progress
from .session import Session, State
from .timing import CLAIM_PAUSE, FOREVER, after, now
from .wire import Fields, sendable_text

_PROGRESS_PAUSE = 250
_MAX_PROGRESS_CHARS = 256


class KeptLease:
    def __init__(
        self, session: Session, job: Job, term: int, pulled_at: float, on_loss: Callable[[], None]
    ) -> None:
        self.loss: BaseException | None = None
        self._session = session
        self._job = job
        self._term = term
        self._on_loss = on_loss
        self._loop = asyncio.get_running_loop()
        self._extend_at = pulled_at + term / 3  # At once, for a job that was long on its way.
        self._expiry = now() + term
        self._asked_at = -FOREVER
        self._is_kept = True
        self._is_asking = False
        self._had_trouble = False  # Since the last extension.
        # Another thread may set these two. The flag is cleared before the value is read.
        self._progress: Progress | None = None
        self._has_news = False
        self._timer = after(self._extend_at - now(), self._advance)
        self._unwatch = session.watch(self._on_state)

    def release(self) -> None:
        self._is_kept = False
        self._unwatch()
        self._timer.cancel()

    def report(self, progress: Progress) -> None:
        """Checked here, since a node that refuses the progress does not extend the lease either."""
        if isinstance(progress, str) and len(progress) <= _MAX_PROGRESS_CHARS:
            self._progress = sendable_text(progress, _MAX_PROGRESS_CHARS)
        elif isinstance(progress, (int, float)) and math.isfinite(progress):
            self._progress = float(progress)
        else:
            message = f"progress is a number, or a str of up to {_MAX_PROGRESS_CHARS} characters"
            raise BlasterError("bad_request", message)
        if self._is_kept and not self._has_news:
            self._has_news = True
            self._loop.call_soon_threadsafe(self._advance)

    def _on_state(self, state: State, reason: BlasterError | None) -> None:
        if state == "closed":
            return self._lose(_lost("the client was closed"))
        self._had_trouble = True
        if state == "connected":
            self._extend_at = 0
        elif not self._session.node_stopped or self._job.bucket is not None:
            self._expiry = min(self._expiry, now() + self._session.sure_linger)
        self._advance()

    def _advance(self) -> None:
        """Does what is due, and sets the timer for what comes next."""
        self._timer.cancel()
        if not self._is_kept:
            return
        time = now()
        if time >= self._expiry and self._is_held_up():
            self._allow_for_line()
        if time >= self._expiry:
            return self._lose(_lost("it was not extended"))
        ask_at = min(
            self._extend_at, self._asked_at + _PROGRESS_PAUSE if self._has_news else FOREVER
        )
        if not self._is_asking and time >= ask_at:
            self._extend(time)
        due = self._expiry if self._is_asking else min(self._expiry, ask_at)
        self._timer = after(due - time, self._advance)

    def _is_held_up(self) -> bool:
        is_moving = self._session.calls.has_heard_within(self._term / 3)
        return self._is_asking and not self._had_trouble and is_moving

    def _allow_for_line(self) -> None:
        if self._job.bucket is None:
            self._expiry = max(self._expiry, now() + self._term / 3)

    def _extend(self, time: float) -> None:
        request: Fields = {"receipt": self._job.receipt, "lease": self._term}
        if self._has_news:
            self._has_news = False
            request["progress"] = self._progress
        self._is_asking, self._asked_at = True, time
        answer = self._session.calls.upkeep("extend", request)
        answer.add_done_callback(functools.partial(self._on_answer, "progress" in request))

    def _on_answer(self, had_news: bool, answer: Answer) -> None:
        self._is_asking = False
        error = answer.exception()
        self._had_trouble = error is not None
        if not error:
            self._expiry = self._asked_at + self._term
            self._extend_at = self._asked_at + self._term / 3
            self._allow_for_line()
        elif is_transient(error):
            self._extend_at = now() + min(self._term / 10, CLAIM_PAUSE)
            self._has_news |= had_news
        else:
            self._lose(error)
        self._advance()

    def _lose(self, reason: BaseException) -> None:
        if self._is_kept:
            self.release()
            self.loss = reason
            self._on_loss()


def _lost(why: str) -> BlasterError:
    return BlasterError("stale_lease", f"the lease is lost, as {why}; another worker may take over")
