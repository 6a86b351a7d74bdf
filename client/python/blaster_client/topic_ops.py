"""The client's methods for messages."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence

from .calls import Answer, Call, ordering_key
from .ephemerals import EphemeralValues
from .errors import BlasterError
from .inbox import Inbox
from .records import Changed, Event, Payload, Published, Values, Written, with_list
from .session import Session
from .stream import Stream
from .subscription import Subscription
from .wire import Data, Headers, given, with_payload
from .writes import Write


class TopicOps:
    _session: Session
    _values: EphemeralValues
    _inbox: Inbox | None = None

    @Write("topic", Published)
    def publish(
        self,
        *,
        topic: str,
        data: Data = "",
        domain: str | None = None,
        contentType: str | None = None,
        headers: Headers | None = None,
        meta: str | None = None,
        persistent: bool | None = None,
        retain: bool | None = None,
        ttl: int | None = None,
        priority: int | None = None,
        dedupe: str | None = None,
        latest: bool | None = None,
        ephemeral: bool | None = None,
    ) -> None:
        """Takes effect once. An ephemeral value is published again after each reconnect."""

    async def publish_unconfirmed(
        self,
        *,
        topic: str,
        data: Data = "",
        domain: str | None = None,
        contentType: str | None = None,
        headers: Headers | None = None,
        meta: str | None = None,
        retain: bool | None = None,
        ttl: int | None = None,
        priority: int | None = None,
        latest: bool | None = None,
    ) -> None:
        """To memory, at most once and with no answer. Returns when there is room for another."""
        fields = with_payload(given(locals()), self._session.max_payload)
        self._session.check_open()
        self._values.forget(ordering_key("topic", fields))
        await self._session.unconfirmed.publish(fields)

    async def flush(self) -> None:
        """Waits until the node has read all unconfirmed publishes so far.

        Raises if any since the last flush was refused, or may have been lost.
        """
        await self._session.unconfirmed.flush()

    async def subscribe(
        self,
        *,
        domain: str | None = None,
        topic: str | None = None,
        xpath: str | None = None,
        initial: bool | None = None,
        after: Sequence[Mapping[str, str | int]] | None = None,
        since: int | None = None,
        durable: str | None = None,
        latest: bool | None = None,
        group: str | None = None,
        ordered: bool | None = None,
        max: int | None = None,
        buffer: int = 10_000,
    ) -> Subscription:
        """At `buffer` unread events, the client stops taking more from the node."""
        fields = given(locals())
        return await Subscription(self._session, fields, fields.pop("buffer")).open()

    async def unsubscribe(
        self,
        *,
        durable: str | None = None,
        group: str | None = None,
        domain: str = "",
        user: str | None = None,
    ) -> None:
        """Deletes a durable subscription's position, or a durable group."""
        await self._session.call("unsubscribe", given(locals()), once=True)

    async def get(
        self,
        *,
        domain: str | None = None,
        topic: str | None = None,
        xpath: str | None = None,
        history: int | None = None,
        limit: int | None = None,
        page: str | None = None,
    ) -> Values:
        return with_list(
            Values, await self._session.call("get", given(locals())), "messages", Event
        )

    async def values(
        self,
        *,
        domain: str | None = None,
        topic: str | None = None,
        xpath: str | None = None,
        history: int | None = None,
    ) -> AsyncIterator[Event]:
        """Every page of `get`, value by value."""
        fields = given(locals())
        while True:
            reply = await self.get(**fields)
            for message in reply.messages:
                yield message
            if not reply.next:
                return
            fields["page"] = reply.next

    async def erase(self, *, topic: str, domain: str | None = None) -> Changed:
        fields = given(locals())
        answer: Answer = asyncio.Future()
        call = Call("erase", fields, ordering_key("topic", fields), answer)
        call.once = True
        self._values.write(call)
        return Changed(await answer)

    async def request(
        self,
        *,
        topic: str,
        data: Data = "",
        domain: str | None = None,
        contentType: str | None = None,
        headers: Headers | None = None,
        wait: int | None = None,
    ) -> Payload:
        """Asks the topic's subscribers, once, and returns the first answer."""
        fields = with_payload(given(locals()), self._session.max_payload)
        return Payload(await self._session.call("request", fields, once=True, extra=wait or 0))

    async def reply(
        self,
        *,
        to: str | None,
        data: Data = "",
        contentType: str | None = None,
        headers: Headers | None = None,
    ) -> None:
        """Answers an event's `replyTo`. An answer that is late, or not the first, is dropped."""
        fields = with_payload(given(locals()), self._session.max_payload)
        if not to:
            raise BlasterError("bad_request", "reply needs a `replyTo` as its `to`")
        self._session.tell("reply", fields)

    @Write("to", Written)
    def send(
        self,
        *,
        to: str,
        topic: str,
        data: Data = "",
        domain: str | None = None,
        contentType: str | None = None,
        headers: Headers | None = None,
        meta: str | None = None,
        persistent: bool | None = None,
        retain: bool | None = None,
        ttl: int | None = None,
        priority: int | None = None,
        dedupe: str | None = None,
    ) -> None:
        """Puts a message into a user's inbox, once."""

    async def inbox(self, *, domain: str | None = None, lease: int | None = None) -> Stream:
        """What is sent to this user. Each message comes again until `done` has its receipt.

        A call with another domain adds that domain's inbox to the same stream.
        """
        fields = given(locals())
        if not self._inbox or self._inbox.finished:
            self._inbox = Inbox(self._session)
        inbox = self._inbox
        await inbox.receive(fields)
        return inbox
