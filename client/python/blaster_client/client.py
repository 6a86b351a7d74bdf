"""The client for asyncio."""

import asyncio
import contextvars
import ssl
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Literal

from .ephemerals import EphemeralIds, EphemeralValues
from .errors import closed
from .leases import Leases
from .options import DEFAULT_URL, Options, Token
from .queue_ops import QueueOps
from .records import Changed, Ids, Items, Report, with_list
from .session import Session, State, Watcher
from .topic_ops import TopicOps
from .wire import given
from .worker import in_handler

Kind = Literal[
    "queues",
    "registries",
    "elections",
    "durables",
    "groups",
    "schedules",
    "connections",
    "sessions",
]
Where = str | Mapping[str, Any]


async def connect(
    urls: str | Sequence[str] = DEFAULT_URL,
    *,
    user: str | None = None,
    password: str | None = None,
    token: Token | None = None,
    tls: ssl.SSLContext | None = None,
    allow_cleartext: bool = False,
    timeout: int = 60_000,
    heartbeat: int = 15_000,
    linger: int = 5000,
    max_pending: int = 100_000,
    on_error: Callable[[BaseException], object] | None = None,
) -> "Client":
    """Connects to the first of the nodes that answers, and from then on reconnects by itself."""
    session = Session(Options(**locals()))
    try:
        await session.open()
    except asyncio.CancelledError:
        session.close(closed())
        raise
    return Client(session)


class Client(TopicOps, QueueOps):
    """One method for each op, which takes the op's fields and returns its results.

    It belongs to the event loop in which it was connected.
    """

    def __init__(self, session: Session) -> None:
        """Use `connect`."""
        self._session = session
        self._values = EphemeralValues(session)
        self._ids = EphemeralIds(session)
        self._leases = Leases(session)
        self._workers = set()

    async def __aenter__(self) -> "Client":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @property
    def hello(self) -> Report:
        """What the latest node said of itself: its name, version and limits."""
        return Report(self._session.hello)

    @property
    def state(self) -> State:
        return self._session.state

    def on_state(self, listener: Watcher) -> Callable[[], None]:
        """Calls `listener` with each new state and any reason. Returns what removes it."""
        loop = asyncio.get_running_loop()
        return self._session.watch(lambda state, reason: loop.call_soon(listener, state, reason))

    async def close(self) -> None:
        """Stops the workers, waits for unanswered writes while connected, and ends all loops."""
        if in_handler.get() in self._workers:  # Closing waits for this handler.
            outside = contextvars.Context()
            self._closing = outside.run(lambda: asyncio.create_task(self.close()))
            return
        stopped = [worker.stop() for worker in self._workers]
        try:
            await self._session.while_connected(stopped)
            await self._session.wind_up()
        finally:
            self._session.close(closed())
        await asyncio.gather(*stopped, return_exceptions=True)

    async def ping(self) -> None:
        await self._session.call("ping", {})

    async def status(self) -> Report:
        return Report(await self._session.call("status", {}))

    async def list(
        self,
        *,
        kind: Kind,
        domain: str | None = None,
        limit: int | None = None,
        page: str | None = None,
    ) -> Items:
        return with_list(Items, await self._session.call("list", given(locals())), "items", Report)

    async def delete(
        self,
        *,
        queue: str | None = None,
        registry: str | None = None,
        domain: str | None = None,
        force: bool | None = None,
    ) -> Changed:
        fields = given(locals())
        deleted = Changed(await self._session.call("delete", fields, once=True))
        self._ids.forget(fields)
        return deleted

    async def disconnect(
        self,
        *,
        connection: str | None = None,
        session: str | None = None,
        user: str | None = None,
    ) -> None:
        """Takes a name that `list` has given."""
        await self._session.call("disconnect", given(locals()), once=True)

    async def register(
        self,
        *,
        registry: str,
        set: str,
        ids: Collection[str],
        domain: str | None = None,
        value: float | str | None = None,
        ephemeral: bool | None = None,
    ) -> Changed:
        """Ephemeral ids are registered again after each reconnect."""
        fields = given(locals())
        self._ids.forget(fields)
        added = Changed(await self._session.call("register", fields, once=True))
        if ephemeral:
            self._ids.registered(fields)
        return added

    async def unregister(
        self,
        *,
        registry: str,
        ids: Collection[str],
        domain: str | None = None,
        set: str | None = None,
    ) -> Changed:
        fields = given(locals())
        self._ids.forget(fields)  # Or a reconnect that comes first would put them back.
        removed = Changed(await self._session.call("unregister", fields, once=True))
        self._ids.forget(fields)  # Also those of a `register` that was still unanswered.
        return removed

    async def query(
        self,
        *,
        registry: str,
        where: Where,
        domain: str | None = None,
        limit: int | None = None,
        page: str | None = None,
    ) -> Ids:
        return Ids(await self._session.call("query", given(locals())))

    async def count(self, *, registry: str, where: Where, domain: str | None = None) -> int:
        """How many ids `query` would find."""
        return int((await self._session.call("query", given(locals()) | {"count": True}))["count"])
