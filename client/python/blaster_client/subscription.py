"""A subscription, made anew on every connection.

When the application falls behind, the socket is still read, since replies share it. The
subscription is taken off the node instead, and resumed from its cursor once half the buffer is
read: the backlog stays in the node's log.

Invariant: each `subscribe` has a new `sub`, so what an earlier one still sends can be told apart.
"""

import functools

from .calls import Answer
from .cursor import Cursor, GroupCursor
from .errors import BlasterError, is_transient, positive
from .records import Event
from .session import Session, State
from .stream import Stream
from .timing import CLAIM_PAUSE, FOREVER, Waiters, after, now
from .wire import Fields, encode

_BUFFER_BYTES = 64 << 20
_USUAL_MAX = 1000


def _is_from_lost_history(refusal: BaseException) -> bool:
    """The master does not know the position of an `ack`. A `gap` has told the application."""
    return isinstance(refusal, BlasterError) and refusal.code == "bad_request"


class Subscription(Stream):
    def __init__(self, session: Session, fields: Fields, buffer: int) -> None:
        """Use Client.subscribe."""
        super().__init__()
        encode("subscribe", fields)  # It raises now what a callback would later.
        start = {name: fields.pop(name) for name in ("after", "since") if name in fields}
        group, durable = bool(fields.get("group")), bool(fields.get("durable"))
        self._session = session
        self._fields = fields
        self._cursor: Cursor | GroupCursor = GroupCursor(start) if group else Cursor(start)
        self._in_plain_group = group and not durable
        self._in_durable_group = group and durable
        self._buffer = positive("buffer", buffer)
        if self._in_durable_group:
            self._buffer += fields.get("max", _USUAL_MAX)
        self._name = ""  # Its `sub`. Empty while it is off the node.
        self._subscribed = False
        self._closing = False
        self._unsent_acks: dict[str, int] = {}
        self._changes = Waiters()
        self._refusal = "no node took the subscription"
        self._unwatch = session.watch(self._on_state)

    async def open(self) -> "Subscription":
        try:
            self._session.check_open()
            await self._await_subscribed()
        except BaseException:
            self._finish(None)
            raise
        return self

    async def ack(self, event: Event) -> None:
        """Tells the master that a durable subscription has handled everything up to this event.

        While the subscription is off the node, this is noted and sent on its return. In a group it
        has no effect then, as the event is given out again.
        """
        if not self._fields.get("durable"):
            raise BlasterError("bad_request", "ack needs a subscription made with `durable`")
        log, seq = event.log, event.seq
        if not log or not seq or event.initial or event.op in ("gap", "correct"):
            return
        if not self._in_durable_group:
            self._unsent_acks[log] = max(seq, self._unsent_acks.get(log, 0))
            if self._subscribed:
                await self._send_ack(log, self._unsent_acks[log])
        elif event.sub == self._name:
            await self._send_ack(log, seq)

    async def close(self, drop: bool = False) -> None:
        """Ends the loop. With `drop`, also deletes a durable position or group."""
        owes_acks = self._unsent_acks and self._session.state == "connected"
        self._closing = True
        self._discard()
        try:
            if not self.finished and (drop or owes_acks):
                await self._await_subscribed()
                for log, seq in list(self._unsent_acks.items()):
                    await self._send_ack(log, seq)
                request = {"sub": self._forget(), "drop": drop}
                await self._session.call("unsubscribe", request, once=True, is_upkeep=True)
            elif leaving := self._withdraw():
                self._finish(None)
                await self._session.while_connected([leaving])
        finally:
            self._finish(None)

    async def _await_subscribed(self) -> None:
        deadline = now() + self._session.options.timeout
        self._advance()
        while not self._subscribed:
            if self.finished:
                self._session.check_open()
                raise self._error or BlasterError("closed", "the subscription was closed")
            if now() >= deadline and not self._name:
                raise BlasterError("unavailable", self._refusal)
            await self._changes.sleep(deadline - now() if now() < deadline else FOREVER)

    def _advance(self) -> None:
        """Subscribes, if that is due and there is room."""
        is_due = not self._name and not self.finished and self._session.state == "connected"
        self._awaits_room = is_due and self._is_full(parts=2)
        if not is_due or self._awaits_room:
            return
        name = self._session.new_sub()
        request = self._fields | self._cursor.where() | {"sub": name, "progress": True}
        try:
            answer = self._session.call("subscribe", request, once=True)
        except BlasterError as full:
            return self._retry_soon(full)
        if self._in_plain_group and self._cursor.started:  # Nothing has kept its place.
            self._push(Event({"op": "gap", "domain": self._fields.get("domain", "")}))
        self._name = name
        self._session.subscribers[name] = self._on_event
        answer.add_done_callback(functools.partial(self._on_subscribed, name))

    def _on_subscribed(self, name: str, answer: Answer) -> None:
        error = answer.exception()
        self._changes.wake()
        if not error:
            self._cursor.started = True
        if name != self._name:
            self._unsubscribe(name)
        elif error:
            self._on_error(error)
        else:
            self._subscribed = True
            for log, seq in self._unsent_acks.items():
                if sent := self._session.try_call("ack", {"sub": name, "log": log, "seq": seq}):
                    sent.add_done_callback(functools.partial(self._on_acked, log, seq))

    def _on_error(self, error: BaseException) -> None:
        if is_transient(error):
            self._unsubscribe(self._forget())
            self._retry_soon(error)
        else:
            self._finish(error)

    def _retry_soon(self, error: BaseException) -> None:
        self._refusal = str(error)
        after(CLAIM_PAUSE, self._advance)

    def _on_event(self, frame: Fields) -> None:
        if frame["op"] == "error":
            if frame["sub"] == self._name:
                self._on_error(BlasterError(frame["code"], frame["message"]))
        elif not self._closing and self._cursor.admit(frame):
            self._push(Event(frame))
            # The master bounds what a durable group's member holds, but for requests.
            if self._is_full() and self._name and not (self._in_durable_group and "log" in frame):
                self._withdraw()
                self._advance()  # A durable group's buffer is empty now.

    def _on_state(self, state: State, reason: BlasterError | None) -> None:
        if state == "closed":
            return self._finish(reason)
        if reason:
            self._refusal = reason.message
            self._forget()
        self._advance()

    def _is_full(self, parts: int = 1) -> bool:
        """Whether one of so many parts of the buffer is."""
        return len(self._unread) * parts >= self._buffer or self._bytes * parts >= _BUFFER_BYTES

    def _on_room(self) -> None:
        self._advance()

    async def _send_ack(self, log: str, seq: int) -> None:
        name = self._name
        answer = self._session.call("ack", {"sub": name, "log": log, "seq": seq}, once=True)
        answer.add_done_callback(functools.partial(self._on_acked, log, seq))
        try:
            await answer
        except BlasterError as error:
            if name == self._name and not _is_from_lost_history(error):
                raise

    def _on_acked(self, log: str, seq: int, answer: Answer) -> None:
        if answer.cancelled() or self._unsent_acks.get(log) != seq:
            return
        if not (error := answer.exception()) or _is_from_lost_history(error):
            del self._unsent_acks[log]

    def _withdraw(self) -> Answer | None:
        """One whose `subscribe` is under way is taken off when that is answered."""
        was_subscribed, name = self._subscribed, self._forget()
        if name and self._in_plain_group and not self.finished:
            # What the group has sent to this member goes to no other, so that is still taken.
            self._session.subscribers[name] = self._on_event
        return self._unsubscribe(name) if was_subscribed else None

    def _unsubscribe(self, name: str) -> Answer | None:
        subscribers = self._session.subscribers
        answer = self._session.try_call("unsubscribe", {"sub": name})
        if answer:
            answer.add_done_callback(lambda _: subscribers.pop(name, None))
        else:
            subscribers.pop(name, None)
        return answer

    def _forget(self) -> str:
        name, self._name, self._subscribed = self._name, "", False
        self._session.subscribers.pop(name, None)
        if self._in_durable_group:
            self._discard(but="gap")  # The rest goes to other members.
        return name

    def _finish(self, error: BaseException | None) -> None:
        super()._finish(error)
        self._unwatch()
        self._withdraw()
        self._changes.wake()
