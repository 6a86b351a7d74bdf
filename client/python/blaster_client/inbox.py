"""All that is sent to a client's user."""

import functools

from .errors import BlasterError
from .records import Event
from .session import Session, State
from .stream import Stream
from .timing import CLAIM_PAUSE, after
from .wire import Fields

# The node leases fewer than this at once, so only repeats of expired leases pile up so high.
_MAX_UNREAD = 10_000


class Inbox(Stream):
    """A message does not say which domain's inbox it came from, so one stream has them all."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._requests: dict[str | None, Fields] = {}  # By domain.
        self._check_is_due = False
        self._unwatch = session.watch(self._on_state)
        session.listeners.add(self._on_event)

    async def receive(self, fields: Fields) -> None:
        await self._session.call("inbox", fields)
        self._requests[fields.get("domain")] = fields

    def _on_state(self, state: State, reason: BlasterError | None) -> None:
        if state == "connected":
            return self._reopen()
        self._discard()  # Their leases are gone, so they will come again.
        if state == "closed":
            self._finish(reason)

    def _on_event(self, frame: Fields) -> None:
        if frame.get("receipt") and len(self._unread) < _MAX_UNREAD:
            self._push(Event(frame))
        # An unconfirmed publish is refused with the same error that ends an inbox, so ask again.
        elif frame.get("code") == "forbidden" and not self._check_is_due:
            self._check_is_due = True
            after(CLAIM_PAUSE, self._reopen)

    def _reopen(self) -> None:
        self._check_is_due = False
        for domain in self._requests:
            self._session.restore("inbox", functools.partial(self._request, domain), self._finish)

    def _request(self, domain: str | None) -> Fields | None:
        return None if self.finished else self._requests[domain]

    def _finish(self, error: BaseException | None) -> None:
        if not self.finished:
            self._session.try_call("inbox", {"stop": True})
        super()._finish(error)
        self._unwatch()
        self._session.listeners.discard(self._on_event)
