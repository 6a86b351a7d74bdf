"""A future for threads that costs little unless one has to wait for it."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")

_NONE_YET: Any = object()
_setup_lock = threading.RLock()
if hasattr(os, "register_at_fork"):  # Or a child could inherit it from a thread that holds it.
    _release = _setup_lock.release
    os.register_at_fork(
        before=_setup_lock.acquire, after_in_parent=_release, after_in_child=_release
    )


class _SetUpOnUse:
    """Stands in the class for a member of an ordinary Future, until an instance has its own."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, future: "LazyFuture[Any] | None", _: object) -> Any:
        return self if future is None else future._set_up()[self._name]


class LazyFuture(Future[T]):
    """Setting up a Future costs as much as a publish, and most are read only once they are done.

    So this one takes on the members of an ordinary Future when one of them is first needed.

    The setup raises its flag before it looks for a result, and `set_result` reads the flag after it
    has left one. So at least one of them sees the other, with no lock on the usual way.
    """

    def __init__(self, convert: Callable[[Any], T] | None = None) -> None:
        """`convert` makes the result from what `set_result` is given."""
        self._convert = convert
        self._value: T = _NONE_YET
        self._is_used = False

    def cancelled(self) -> bool:
        return False

    def set_result(self, value: Any) -> None:
        self._value = self._convert(value) if self._convert else value
        if self._is_used and not self.done():
            super().set_result(self._value)

    def result(self, timeout: float | None = None) -> T:
        return super().result(timeout) if self._value is _NONE_YET else self._value

    def _set_up(self) -> dict[str, Any]:
        with _setup_lock:
            if not self._is_used:
                self._is_used = True
                ordinary: Future[T] = Future()
                ordinary.set_running_or_notify_cancel()
                if self._value is not _NONE_YET:
                    ordinary.set_result(self._value)
                vars(self).update(vars(ordinary))
        return vars(self)


for _name in vars(Future()):
    setattr(LazyFuture, _name, _SetUpOnUse(_name))
