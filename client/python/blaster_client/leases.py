"""The leases that the application has taken with its own `pull` or `elect`.

They outlive a connection only while its session lingers, so the next claims them for the time that
they have left.
"""

import math

from .errors import BlasterError
from .session import Session, State
from .timing import now
from .wire import Fields

USUAL_TERM = 30_000
_LEADERS_TERM = 10_000
_LEAST_SWEPT = 1024


class Leases:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._expiries: dict[str, float] = {}  # By receipt. No earlier than the master's.
        self._sweep_at = _LEAST_SWEPT
        session.holders.add(lambda: bool(self._expiries))
        session.watch(self._on_state)

    def hold(self, receipt: str, term: int | None) -> None:
        if len(self._expiries) >= self._sweep_at:
            self._forget_expired()
        usual = _LEADERS_TERM if receipt.startswith("e") else USUAL_TERM
        self._expiries[receipt] = now() + (term or usual)

    def extended(self, receipt: str, term: int | None) -> None:
        if receipt in self._expiries:
            self.hold(receipt, term)

    def ended(self, receipt: str) -> None:
        self._expiries.pop(receipt, None)

    def _on_state(self, state: State, reason: BlasterError | None) -> None:
        if state == "connected":
            self._forget_expired()
            for receipt in self._expiries:
                self._claim(receipt)

    def _claim(self, receipt: str) -> None:
        def fields() -> Fields | None:
            left = math.ceil(self._expiries.get(receipt, 0) - now())
            return {"receipt": receipt, "lease": left} if left > 0 else None

        self._session.restore("extend", fields, lambda error: self.ended(receipt))

    def _forget_expired(self) -> None:
        time = now()
        self._expiries = {receipt: end for receipt, end in self._expiries.items() if end > time}
        self._sweep_at = 2 * len(self._expiries) + _LEAST_SWEPT
