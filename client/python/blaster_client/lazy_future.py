"""A future for threads that costs little unless one has to wait for it."""

import threading
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")


class LazyFuture(Future[T]):
    """Setting up a Future costs as much as a publish, and most are read only once they are done.

    So this one takes on the members of an ordinary Future when one of them is first needed.
    """

    def __init__(self, lock: threading.RLock) -> None:
        self._setup_lock = lock
        self._is_set_up = False
        self._early: tuple[T] | None = None  # The result, if it came before the setup.

    def __getattr__(self, name: str) -> Any:
        with self._setup_lock:
            if not self._is_set_up:
                ordinary: Future[T] = Future()
                ordinary.set_running_or_notify_cancel()
                if self._early:
                    ordinary.set_result(self._early[0])
                vars(self).update(vars(ordinary), _is_set_up=True)
        return object.__getattribute__(self, name)

    def set_result(self, result: T) -> None:
        with self._setup_lock:
            if not self._is_set_up:
                self._early = (result,)
                return
        super().set_result(result)

    def result(self, timeout: float | None = None) -> T:
        return early[0] if (early := self._early) else super().result(timeout)
