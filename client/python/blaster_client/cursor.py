"""What a subscription has seen, so that it can resume and the application sees each message once.

Invariant: everything up to a log's position has been passed on. Initial values and dirty reads come
outside the log's order, so they move no position and are remembered apart.
"""

import math
from collections import OrderedDict
from collections.abc import Hashable

from .timing import now
from .wire import Fields

_RECENT = 50_000
_NOWHERE = (-1, None)


class GroupCursor:
    """A consumer group's member keeps no position: the master does, and may go back in `seq`."""

    def __init__(self, start: Fields) -> None:
        self.started = False  # The node has taken the subscription: what comes later is resumed.
        self._start = start

    def where(self) -> Fields:
        """The fields of `subscribe` that say where to begin."""
        return {} if self.started else self._start

    def admit(self, event: Fields) -> bool:
        """Takes note of an event, perhaps amends it, and says whether to pass it on."""
        return bool(event["op"] != "progress")


class Cursor:
    """As GroupCursor, for any other subscription."""

    def __init__(self, start: Fields) -> None:
        self.started = False
        self._start = start
        self._asked_at = 0.0
        self._positions: dict[str, tuple[int, int | None]] = {
            it["log"]: (it["seq"], it.get("time")) for it in start.get("after", ())
        }
        self._domains: dict[str, str] = {}  # By log.
        # For each log, the highest `seq` of its initial values, which come in that order.
        self._initials: dict[str, int] = {}
        self._mids = _Recent()
        # For each topic whose last value passed on was a dirty read: its entry node and its `mid`.
        self._dirty_tips = _Recent()

    def where(self) -> Fields:
        if not self.started:
            self._asked_at = now()
            return self._start
        where: Fields = {"since": math.ceil(now() - self._asked_at) + self._start.get("since", 0)}
        if self._positions:
            where["after"] = [
                {"log": log, "seq": seq} | ({"time": time} if time else {})
                for log, (seq, time) in self._positions.items()
            ]
        return where

    def admit(self, event: Fields) -> bool:
        self.started = True
        op = event["op"]
        if op == "gap":
            if event.get("reset"):
                self._reset(event)
            return True
        # A correction can carry a value from further on in the log, so it is no position.
        if op != "correct" and event.get("log") and not self._advance(event):
            return False
        if op == "progress":
            return False
        return not (self._mids or "mid" in event) or self._reconcile(event)

    def _advance(self, event: Fields) -> bool:
        """False if the event's place in its log has been passed already."""
        log, seq = event["log"], event.get("seq", 0)
        if event.get("initial"):
            if seq <= self._initials.get(log, -1):
                return False
            self._initials[log] = seq
            return True
        self._domains[log] = event.get("domain", "")
        if seq <= self._positions.get(log, _NOWHERE)[0]:
            return False
        self._positions[log] = seq, event.get("time")
        # `since` is not exact, so a resume can start among entries that came as initial values.
        return bool(seq > self._initials.get(log, -1))

    def _reconcile(self, event: Fields) -> bool:
        topic = event.get("domain"), event["topic"]
        mid, entry = event.get("mid"), (event.get("route") or [""])[0]
        if event["op"] == "message" and mid in self._mids:
            return not event.get("dirty") and self._admit_repeat(event, topic, entry)
        self._dirty_tips.pop(topic, None)
        if mid:
            self._mids.remember(mid, ("", ""))
            if event.get("dirty"):
                self._dirty_tips.remember(topic, (entry, mid))
        return True

    def _admit_repeat(self, event: Fields, topic: Hashable, entry: str) -> bool:
        """A dirty read's repeat is a correction, unless the application holds it or a later value.

        That is certain only of a dirty read that entered at the same node: another node's may have
        been committed first, and is then not sent again.
        """
        tip = self._dirty_tips.get(topic)
        superseded = tip is not None and tip[0] == entry
        if not superseded or tip == (entry, event["mid"]):
            self._dirty_tips.pop(topic, None)
        event["op"] = "correct"
        return not superseded

    def _reset(self, gap: Fields) -> None:
        """The application is about to forget its values, so those that follow are no repeats.

        With no `seq` the log is gone, and only the client still knows whose it was.
        """
        log = gap.get("log", "")
        gap["domain"] = self._domains.get(log, gap.get("domain", ""))
        self._positions.pop(log, None)
        self._domains.pop(log, None)
        self._initials.clear()
        self._mids.clear()
        self._dirty_tips.clear()


class _Recent(OrderedDict[Hashable, tuple[str, str]]):
    def remember(self, key: Hashable, value: tuple[str, str]) -> None:
        self[key] = value
        if len(self) > _RECENT:
            self.popitem(last=False)
