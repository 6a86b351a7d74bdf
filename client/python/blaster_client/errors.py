"""What the client raises, and what a job's handler may."""

import logging
from typing import Literal

Code = Literal[
    "bad_request",
    "unauthenticated",
    "forbidden",
    "not_found",
    "conflict",
    "too_large",
    "full",
    "stale_lease",
    "unavailable",
    "timeout",
    "closed",
]

logger = logging.getLogger("blaster_client")


class BlasterError(Exception):
    """Programs read `code`; people read `message`, which names cause and remedy.

    After a failed write, `dedupe` is the key under which a repeat cannot take effect twice.
    """

    def __init__(self, code: Code, message: str, dedupe: str | None = None) -> None:
        super().__init__(code, message, dedupe)
        self.code = code
        self.message = message
        self.dedupe = dedupe

    def __str__(self) -> str:
        return f"{self.message} ({self.code})"


class Snooze(Exception):
    """Raised by a handler: the job comes again after `delay` milliseconds, and uses no attempt."""

    def __init__(self, delay: float) -> None:
        super().__init__(delay)
        self.delay = max(round(delay), 0)


class GiveUp(Exception):
    """Raised by a handler: the job is dead at once, with this message as the reason."""


def is_transient(error: BaseException | None) -> bool:
    """Whether the same request may well succeed a little later."""
    return isinstance(error, BlasterError) and error.code in ("unavailable", "timeout")


def is_closed(error: BaseException | None) -> bool:
    """Whether this says only that the application closed the client."""
    return isinstance(error, BlasterError) and error.code == "closed"


def closed() -> BlasterError:
    return BlasterError("closed", "the client was closed; connect again")


def positive(name: str, value: int) -> int:
    if isinstance(value, int) and value > 0:
        return value
    raise BlasterError("bad_request", f"{name} must be a whole number above 0, not {value!r}")
