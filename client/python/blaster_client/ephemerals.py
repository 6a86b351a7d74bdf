"""A client's ephemeral values and registry ids.

They outlive a connection only while its session lingers, so the next puts them back.
"""

import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass

from .calls import Answer, Call
from .errors import BlasterError, is_closed, is_transient
from .session import Session, State
from .timing import FOREVER, now
from .wire import Fields

_IDS_PER_REQUEST = 1000
_LEAST_SWEPT = 1024


@dataclass
class _Topic:
    value: Fields | None = None
    expiry: float = FOREVER
    unanswered: int = 0
    unclaimed: bool = False  # The present connection may not own the value.


class EphemeralValues:
    """Invariant: a value is put back only when none of the client's writes to it is unanswered.

    So it is the last one that took effect, and never overwrites a newer.
    """

    def __init__(self, session: Session) -> None:
        self._session = session
        self._topics: dict[Hashable, _Topic] = {}  # By ordering key.
        self._sweep_at = _LEAST_SWEPT
        session.holders.add(lambda: bool(self._topics))
        session.watch(self._on_state)

    def write(self, call: Call) -> None:
        """Adds the call of a write, which may set, replace or erase an ephemeral value."""
        self._session.calls.add(call)
        if call.ephemeral or call.key in self._topics:
            self._watch(call, call.ephemeral)

    def forget(self, key: Hashable) -> None:
        """An unconfirmed publish has replaced the value."""
        self._topics.pop(key, None)

    def _watch(self, call: Call, value: Fields | None) -> None:
        if len(self._topics) >= self._sweep_at:
            self._forget_expired()
        topic = self._topics.setdefault(key := call.key, _Topic())
        ttl = value and value.get("ttl")
        expiry = now() + (ttl if isinstance(ttl, int) and ttl else FOREVER)

        def note(error: BlasterError | None) -> None:
            if not error:
                topic.value, topic.expiry = value, expiry
            self._session.loop.call_soon(self._answered, key, topic)

        topic.unanswered += 1
        call.on_end = note

    def _forget_expired(self) -> None:
        time, topics = now(), self._topics.items()
        self._topics = {key: it for key, it in topics if it.unanswered or it.expiry > time}
        self._sweep_at = 2 * len(self._topics) + _LEAST_SWEPT

    def _on_state(self, state: State, reason: BlasterError | None) -> None:
        for key, topic in list(self._topics.items()):
            topic.unclaimed = True
            self._settle(key, topic)

    def _answered(self, key: Hashable, topic: _Topic) -> None:
        topic.unanswered -= 1
        self._settle(key, topic)

    def _settle(self, key: Hashable, topic: _Topic) -> None:
        if topic.unanswered or self._topics.get(key) is not topic:
            return
        if not topic.value or topic.expiry <= now():
            del self._topics[key]
        elif topic.unclaimed and self._session.state == "connected":
            self._put_back(key, topic, dict(topic.value))

    def _put_back(self, key: Hashable, topic: _Topic, value: Fields) -> None:
        def judge(answer: Answer) -> None:
            if is_transient(error := answer.exception()):
                topic.unclaimed = True
            elif error and not is_closed(error):
                topic.value = None
                self._session.report(error)
            self._answered(key, topic)

        if topic.expiry != FOREVER:
            value["ttl"] = max(math.ceil(topic.expiry - now()), 1)
        topic.unclaimed = False
        topic.unanswered += 1
        value["dedupe"] = next(self._session.producers[value.get("domain") or ""])
        answer = self._session.call("publish", value, key=key, extra=FOREVER, is_upkeep=True)
        answer.add_done_callback(judge)


_Set = tuple[str, str, str]  # Its domain, registry and name.


class EphemeralIds:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._sets: dict[_Set, dict[str, float | str | None]] = {}  # The value of each id.
        session.holders.add(lambda: bool(self._sets))
        session.watch(self._on_state)

    def registered(self, request: Fields) -> None:
        place = request.get("domain", ""), request["registry"], request["set"]
        self._sets.setdefault(place, {}).update(dict.fromkeys(request["ids"], request.get("value")))

    def forget(self, request: Fields) -> None:
        """Takes the fields of a `register`, an `unregister` or a `delete`."""
        registry = request.get("domain", ""), request.get("registry")
        for place, values in list(self._sets.items()):
            if place[:2] == registry and request.get("set") in (None, "", place[2]):
                for id in request.get("ids", list(values)):
                    values.pop(id, None)
                if not values:
                    del self._sets[place]

    def _on_state(self, state: State, reason: BlasterError | None) -> None:
        for place, values in self._sets.items() if state == "connected" else ():
            by_value: dict[float | str | None, list[str]] = {}
            for id, value in values.items():
                by_value.setdefault(value, []).append(id)
            for value, ids in by_value.items():
                for start in range(0, len(ids), _IDS_PER_REQUEST):
                    self._put_back(place, ids[start : start + _IDS_PER_REQUEST], value)

    def _put_back(self, place: _Set, ids: Iterable[str], value: float | str | None) -> None:
        def fields() -> Fields | None:
            values = self._sets.get(place, {})
            request: Fields = dict(zip(("domain", "registry", "set"), place), ephemeral=True)
            request["ids"] = [id for id in ids if id in values and values[id] == value]
            if value is not None:
                request["value"] = value
            return request if request["ids"] else None

        self._session.restore("register", fields, self._session.report)
