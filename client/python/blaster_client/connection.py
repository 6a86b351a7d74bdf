"""One WebSocket to one node, from dialling to its end.

This drives the part of `websockets` that does no I/O. That part is alike in old and new releases,
and lets the client see bytes move while a long message is on its way.
"""

import asyncio
import ssl
from collections.abc import Callable
from typing import Any

import websockets.client
from websockets.frames import Frame, Opcode
from websockets.uri import parse_uri

from .errors import BlasterError
from .timing import after
from .wire import Fields, decode, encode, whole

_REACH_TIME = 10_000
# For TLS, the upgrade and `hello`: four round trips and some kilobytes, on the slowest line.
_LOGIN_TIME = 25_000
_BATCH_BYTES = 60_000
# A node sees nothing of a record until it is whole. This is under 4 s of the slowest line.
_TLS_RECORD_BYTES = 4096
_PULSE = 4000
_LONG_READ = 1000  # Bytes in one pulse, which are more than the node's pings.
_GOING_AWAY = 1001
_DATA = (Opcode.TEXT, Opcode.BINARY, Opcode.CONT)
_NOT_A_NODE = "what answered is not a Blaster node"
_OWN_ID = 0  # Of `hello` and heartbeats. Calls count from 1.
_PING = encode("ping", {})

# Release 11 renamed it.
_Framing: Any = getattr(websockets.client, "ClientProtocol", None) or getattr(
    websockets.client, "ClientConnection"
)


class Connection(asyncio.Protocol):
    def __init__(self, url: str, heartbeat: int) -> None:
        self.on_frames: Callable[[list[Fields]], None] = self._on_hello
        self.on_end: Callable[[BlasterError], None] = lambda reason: None
        self.received = 0  # Bytes so far.
        self.went_away = False  # The node ended the connection because it is stopping.
        self._url = url
        self._uri = parse_uri(url)
        self._heartbeat = heartbeat
        self._loop = asyncio.get_running_loop()
        self._framing = _Framing(self._uri, max_size=None)
        self._transport: asyncio.Transport | None = None
        self._hello = b""
        self._accepted: Callable[[Fields], None] = lambda reply: None
        self._logged_in: asyncio.Future[BlasterError | None] = self._loop.create_future()
        self._timer: asyncio.TimerHandle | None = None
        self._pulse: asyncio.TimerHandle | None = None
        self._pieces: list[bytes] = []
        # Requests that wait for the end of this turn. None until the turn has sent its first.
        self._batch: list[bytes] | None = None
        self._batch_bytes = 0
        self._has_sent = False
        self._ended = False

    async def log_in(
        self, tls: ssl.SSLContext | None, hello: Fields, accepted: Callable[[Fields], None]
    ) -> BlasterError | None:
        """Calls `accepted` with the reply, before anything else can arrive. Or says why not."""
        self._hello = whole(encode("hello", hello), _OWN_ID)
        self._accepted = accepted
        self._allow(_REACH_TIME)
        dialling = self._loop.create_task(self._dial(tls))
        try:
            return await self._logged_in
        finally:
            dialling.cancel()
            if self._logged_in.cancelled():
                self.close()

    def send(self, request: bytes) -> None:
        """The first request of a turn leaves at once, and the rest share messages."""
        if self._batch is None:
            self.gather()
            return self._send_message(request)
        self._batch_bytes += len(request) + 1
        if self._batch_bytes > _BATCH_BYTES:
            self._send_batch()
            self._batch_bytes = len(request) + 1
        self._batch.append(request)

    def gather(self) -> None:
        """Keeps all further requests of this turn for its end."""
        if self._batch is None:
            self._batch = []
            self._loop.call_soon(self._end_turn)

    def close(self) -> None:
        """What was requested in this turn still leaves, such as a `reply`."""
        self._send_batch()
        self._fail("the client was closed")

    def data_received(self, data: bytes) -> None:
        self.received += len(data)
        self._framing.receive_data(data)
        self._write()
        for event in self._framing.events_received():
            if not self._ended:
                self._on_frame(event) if isinstance(event, Frame) else self._on_upgrade(event)
        if self._framing.parser_exc or self._framing.handshake_exc:
            self._fail(_NOT_A_NODE)

    def connection_lost(self, problem: Exception | None) -> None:
        self._fail(str(problem or "the connection was closed"))

    async def _dial(self, tls: ssl.SSLContext | None) -> None:
        host, port = self._uri.host, self._uri.port
        try:
            transport: Any = (await self._loop.create_connection(lambda: self, host, port))[0]
            self._transport = transport
            self._allow(_LOGIN_TIME)
            if self._uri.secure:
                context = tls or ssl.create_default_context()
                start_tls = self._loop.start_tls
                self._transport = await start_tls(transport, self, context, server_hostname=host)
        except (OSError, ValueError) as problem:
            return self._fail(str(problem) or "the connection was closed")
        if self._ended:
            transport.abort()
            return
        self._framing.send_request(self._framing.connect())
        self._write()

    def _allow(self, time: int) -> None:
        self._set_timer(time, lambda: self._fail(f"no answer in {time // 1000} s"))

    def _set_timer(self, delay: int, work: Callable[[], None]) -> None:
        if self._timer:
            self._timer.cancel()
        if not self._ended:
            self._timer = after(delay, work)

    def _on_upgrade(self, response: Any) -> None:
        if self._framing.handshake_exc:
            return self._fail(f"it answered HTTP {response.status_code}, and not as a node does")
        self.send(self._hello)

    def _on_hello(self, frames: list[Fields]) -> None:
        reply = frames[0]
        if reply["op"] == "error":
            return self._end(BlasterError(reply["code"], reply["message"]))
        if "limits" not in reply:
            return self._fail(_NOT_A_NODE)
        self._await_beat(pinged=False)
        self._show_life(self.received)
        if not self._logged_in.done():
            self._logged_in.set_result(None)
            self._accepted(reply)
            self.on_frames(frames[1:])

    def _on_frame(self, frame: Frame) -> None:
        if frame.opcode is Opcode.CLOSE:
            close = self._framing.close_rcvd
            self.went_away = close.code == _GOING_AWAY
            return self._fail(close.reason or "the connection was closed")
        if frame.opcode is Opcode.PONG and not self._logged_in.done():
            self._allow(_LOGIN_TIME)  # The password waits behind those of others.
        if frame.opcode not in _DATA:
            return
        self._pieces.append(frame.data)
        if not frame.fin:
            return
        message, self._pieces = b"".join(self._pieces), []
        try:
            if frames := decode(message):
                self.on_frames(frames)
        except (ValueError, LookupError, TypeError, AttributeError) as problem:
            self._fail(f"what it sent cannot be read ({problem!r})")

    def _await_beat(self, pinged: bool) -> None:
        received = self.received
        self._set_timer(self._heartbeat, lambda: self._beat(pinged, received))

    def _beat(self, pinged: bool, received: int) -> None:
        """Only what arrives is a sign of life; the node acknowledges a long upload.

        This counts beats and not time, so a program that was held up stays connected.
        """
        alive = self.received > received
        if not alive and pinged:
            return self._fail("the node has gone silent")
        if not alive:
            self.send(whole(_PING, _OWN_ID))
        self._await_beat(pinged=not alive)

    def _show_life(self, received: int) -> None:
        """The node's pings wait behind a long download.

        It keeps the connection and its leases only if it hears from the client meanwhile.
        """
        if self.received - received > _LONG_READ and not self._has_sent:
            self.send(whole(_PING))
        self._has_sent, received = False, self.received
        self._pulse = after(min(self._heartbeat, _PULSE), lambda: self._show_life(received))

    def _end_turn(self) -> None:
        self._send_batch()
        self._batch = None

    def _send_batch(self) -> None:
        if self._batch:
            self._send_message(b"\n".join(self._batch))
            self._batch = []
        self._batch_bytes = 0

    def _send_message(self, message: bytes) -> None:
        if self._transport and not self._framing.close_expected():
            self._framing.send_text(message)
            self._has_sent = True
            self._write()

    def _write(self) -> None:
        for data in self._framing.data_to_send():
            if not self._transport or self._transport.is_closing():
                return
            if self._uri.secure:
                starts = range(0, len(data), _TLS_RECORD_BYTES)
                self._transport.writelines([data[at : at + _TLS_RECORD_BYTES] for at in starts])
            else:
                self._transport.write(data)

    def _fail(self, why: str) -> None:
        self._end(BlasterError("unavailable", f"{self._url}: {why}"))

    def _end(self, reason: BlasterError) -> None:
        if self._ended:
            return
        self._ended = True
        transport, self._transport = self._transport, None
        if transport:
            transport.abort()
        for timer in (self._timer, self._pulse):
            if timer:
                timer.cancel()
        if not self._logged_in.done():
            self._logged_in.set_result(reason)
        self.on_end(reason)
