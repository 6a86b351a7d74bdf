"""A blocking client of the JSON protocol, over a WebSocket library that is not ours."""

import asyncio
import functools
import itertools
import json
import threading

import websockets

from .waiting import TIMEOUT


class BlasterError(Exception):
    """An error reply. It reads "code: message", for pytest.raises(BlasterError, match="^full")."""

    def __init__(self, reply):
        super().__init__(f"{reply['code']}: {reply['message']}")


class Closed(ConnectionError):
    """The connection ended before the awaited answer came."""


@functools.cache
def _background_loop():
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


def in_background(coroutine):
    """Runs a coroutine on the thread that serves all clients and proxies, and waits for it."""
    return asyncio.run_coroutine_threadsafe(coroutine, _background_loop()).result(2 * TIMEOUT)


class Client:
    """Replies are matched to requests by id; all else that arrives waits in `events`."""

    def __init__(self, url, **options):
        """`options` go to websockets.connect: ssl, origin, extra_headers and so on."""
        self.events = []
        self.closed = False
        self._replies = {}  # By id; None until it has come.
        self._ids = itertools.count(1)
        self._changed = threading.Condition()
        defaults = dict(max_size=None, ping_interval=None, compression=None, open_timeout=TIMEOUT)
        in_background(self._connect(url, defaults | options))

    def call(self, op, /, **fields):
        """Returns the ok reply, or raises BlasterError."""
        return self.result(self.request(op, **fields))

    def ask(self, op, /, **fields):
        """Returns the reply, ok or error."""
        return self.reply(self.request(op, **fields))

    def pages(self, op, /, **fields):
        """Yields the replies of an op that answers in pages."""
        yield (reply := self.call(op, **fields))
        while "next" in reply:
            yield (reply := self.call(op, **fields, page=reply["next"]))

    def request(self, op, /, **fields):
        """Sends without waiting. Returns the id, for result() or reply()."""
        return self.request_all([{"op": op, **fields}])[0]

    def request_all(self, requests):
        """Pipelines dicts that each have an "op". Returns their ids."""
        numbered = [{"id": next(self._ids), **request} for request in requests]
        self._replies.update((request["id"], None) for request in numbered)
        self.send_raw(*map(json.dumps, numbered))
        return [request["id"] for request in numbered]

    def call_all(self, requests):
        """Pipelines the requests. Returns their ok replies, or raises the first error."""
        return [self.result(id) for id in self.request_all(requests)]

    def tell(self, op, /, **fields):
        """Sends a request without an id. A failure arrives as an event."""
        self.send_raw(json.dumps({"op": op, **fields}))

    def send_raw(self, *messages):
        """Sends each str as a text message, and each bytes as a binary one."""
        in_background(self._send(messages))

    def reply(self, id, timeout=TIMEOUT):
        """The reply to a request, ok or error."""
        self._wait(lambda: self._replies[id], f"the reply to request {id}", timeout)
        return self._replies.pop(id)

    def result(self, id, timeout=TIMEOUT):
        reply = self.reply(id, timeout)
        if reply["op"] == "error":
            raise BlasterError(reply)
        return reply

    def event(self, op=None, timeout=TIMEOUT):
        """Takes the next event, which must be an `op` if that is given."""
        return self.take(1, op, timeout)[0]

    def take(self, count, op=None, timeout=TIMEOUT):
        """Takes the next `count` events, which must all be an `op` if that is given."""
        self._wait(lambda: len(self.events) >= count, f"{count} events", timeout)
        with self._changed:
            taken, self.events[:count] = self.events[:count], []
        for event in taken:
            assert op in (None, event["op"]), f"expected {op}, got {event}"
        return taken

    def drain(self):
        """Takes the events that the node sent before it answered a ping."""
        self.call("ping")
        return self.take(len(self.events))

    def wait_closed(self, timeout=TIMEOUT):
        """Waits for the node to end the connection. Returns the WebSocket close code."""
        self._wait(lambda: self.closed, "the connection to end", timeout)
        return self._socket.close_code

    def stall(self):
        """Stops reading, as a stuck subscriber does."""
        in_background(self._apply(self._socket.transport.pause_reading))

    def resume(self):
        in_background(self._apply(self._socket.transport.resume_reading))

    def close(self):
        in_background(self._socket.close())

    def abort(self):
        """Drops the connection with no closing handshake."""
        in_background(self._apply(self._socket.transport.abort))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def _wait(self, condition, what, timeout):
        with self._changed:
            self._changed.wait_for(lambda: condition() or self.closed, timeout)
            if condition():
                return
            seen = f"{len(self.events)} events wait, the last being {self.events[-3:]!r:.1000}"
            if self.closed:
                raise Closed(f"the connection ended before {what}; {seen}")
            raise TimeoutError(f"waited {timeout:g} s for {what}; {seen}")

    async def _apply(self, action):
        action()

    async def _connect(self, url, options):
        self._socket = await websockets.connect(url, **options)
        self._reader = asyncio.create_task(self._read())

    async def _send(self, messages):
        try:
            for message in messages:
                await self._socket.send(message)
        except websockets.ConnectionClosed as error:
            raise Closed(str(error)) from None

    async def _read(self):
        try:
            async for message in self._socket:
                with self._changed:
                    for line in message.rstrip("\n").split("\n"):
                        self._sort(json.loads(line))
                    self._changed.notify_all()
        except websockets.ConnectionClosed:
            pass
        finally:
            with self._changed:
                self.closed = True
                self._changed.notify_all()

    def _sort(self, received):
        if received["op"] in ("ok", "error") and received.get("id") in self._replies:
            self._replies[received["id"]] = received
        else:
            self.events.append(received)
