"""`publish`, `send` and `enqueue`: the ops that take effect once, however often they are sent.

Programs make these by the hundred thousand, so both interfaces take the same short way: the
keywords, as Python has gathered them, become the request.
"""

import asyncio
import functools
import inspect
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, TypeVar

from .calls import Answer, Asker, Call, ordering_key
from .ephemerals import EphemeralValues
from .records import Record
from .session import Session
from .wire import Fields, snapshot, with_payload

P = ParamSpec("P")
R = TypeVar("R", bound=Record)


class Writer(Protocol):
    _session: Session
    _values: EphemeralValues


W = TypeVar("W", bound=Writer)


class Write(Generic[R]):
    """Decorates a method that has no body, and only declares the op's name and fields."""

    def __init__(self, target: str, result: type[R]) -> None:
        """`target` is the field that names what is written to."""
        self.result = result
        self._target = target

    def __call__(
        self, declared: Callable[Concatenate[W, P], None]
    ) -> Callable[Concatenate[W, P], Coroutine[Any, Any, R]]:
        self._declared: Callable[..., None] = declared
        self._op = declared.__name__
        self._keywords = frozenset(inspect.signature(declared).parameters) - {"self"}

        async def method(client: W, /, **fields: Any) -> R:
            answer: Answer = asyncio.Future(loop=client._session.loop)
            client._values.write(self.prepare(client, fields, answer))
            return self.result(await answer)

        setattr(method, "write", self)  # For the blocking client.
        functools.update_wrapper(method, declared)
        return method  # type: ignore[return-value]

    def prepare(self, client: Writer, fields: Fields, asker: Asker) -> Call:
        """Any thread may do this. From here on, the application may change what it has passed."""
        if not self._keywords.issuperset(fields) or self._target not in fields:
            self._declared(client, **fields)  # It raises the usual TypeError.
        session = client._session
        if fields.get("data") is None:
            fields["data"] = ""
        with_payload(fields, session.max_payload)
        if not fields.get("dedupe"):
            fields["dedupe"] = next(session.producers[f"{fields.get('domain') or ''}"])
        call = Call(self._op, fields, ordering_key(self._target, fields), asker)
        if fields.get("ephemeral"):
            call.ephemeral = snapshot(fields)
        return call
