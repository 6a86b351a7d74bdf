"""A future for threads that costs little unless one has to wait for it."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")

_setup_lock = threading.RLock()
if hasattr(os, "register_at_fork"):  # Or a child could inherit it from a thread that holds it.
    _release = _setup_lock.release
    os.register_at_fork(
        before=_setup_lock.acquire, after_in_parent=_release, after_in_child=_release
    )


class LazyFuture(Future[T]):
    """Setting up a Future costs as much as a publish, and most are read only once they are done.

    So this one takes on the members of an ordinary Future when one of them is first needed.
    """

    _is_set_up = False

    def __init__(self, convert: Callable[[Any], T] | None = None) -> None:
        """`convert` makes the result from what `set_result` is given."""
        self._convert = convert
        self._early: tuple[T] | None = None  # The result, if it came before the setup.

    def __getattr__(self, name: str) -> Any:
        with _setup_lock:
            if not self._is_set_up:
                ordinary: Future[T] = Future()
                ordinary.set_running_or_notify_cancel()
                if self._early:
                    ordinary.set_result(self._early[0])
                vars(self).update(vars(ordinary), _is_set_up=True)
        return object.__getattribute__(self, name)

    def cancelled(self) -> bool:
        return False

    def set_result(self, value: Any) -> None:
        result = self._convert(value) if self._convert else value
        with _setup_lock:
            if not self._is_set_up:
                self._early = (result,)
                return
        super().set_result(result)

    def result(self, timeout: float | None = None) -> T:
        return early[0] if (early := self._early) else super().result(timeout)
