"""Ports, and a TCP proxy that plays a bad line."""

import asyncio
import collections
import socket
import time

from .client import in_background

_reserved = collections.deque()


def free_port():
    """A loopback port for a server that sets SO_REUSEADDR.

    It stays bound here, without listening, so no other program gets it while its server is down.
    """
    holder = socket.socket()
    holder.bind(("127.0.0.1", 0))
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    _reserved.append(holder)
    if len(_reserved) > 200:
        _reserved.popleft().close()
    return holder.getsockname()[1]


class Proxy:
    """Passes connections on to a loopback port. "Up" is from the dialler towards that port."""

    def __init__(self, target_port):
        self.target_port = target_port
        self.port = free_port()
        self.url = f"ws://127.0.0.1:{self.port}"
        self.calls = 0  # How many connections came so far.
        self.connections = 0  # How many of them were passed on.
        self._bytes = {"up": 0, "down": 0}
        self._free_at = {"up": 0.0, "down": 0.0}
        self._bytes_per_second = None
        self._packet_bytes = 4096
        self._delay = 0
        self._refusing = False
        self._writers = set()
        self._tasks = set()
        in_background(self._listen())

    @property
    def bytes_up(self):
        return self._bytes["up"]

    @property
    def bytes_down(self):
        return self._bytes["down"]

    def cut(self):
        """Drops every connection, and each new one until heal()."""
        in_background(self._set(refusing=True, flowing=True))

    def black_hole(self):
        """Passes nothing on until heal(), not even a close. Neither end is told."""
        in_background(self._set(refusing=False, flowing=False))

    def heal(self):
        in_background(self._set(refusing=False, flowing=True))

    def throttle(self, bits_per_second, packet_bytes=4096):
        """Limits each direction, over all connections. None lifts the limit."""
        self._packet_bytes = packet_bytes
        self._bytes_per_second = bits_per_second and bits_per_second / 8

    def delay(self, seconds):
        """Each way. A new connection also waits a round trip, as for TCP's handshake."""
        self._delay = seconds

    def close(self):
        self.cut()
        in_background(self._stop())

    async def _listen(self):
        self._flowing = asyncio.Event()
        self._flowing.set()
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", self.port)

    async def _stop(self):
        self._server.close()

    async def _set(self, refusing, flowing):
        self._refusing = refusing
        if refusing:
            for writer in self._writers:
                writer.transport.abort()
        if flowing:
            self._flowing.set()
        else:
            self._flowing.clear()

    async def _serve(self, near_reader, near_writer):
        self.calls += 1
        writers = {near_writer}
        self._writers |= writers
        self._tasks.add(asyncio.current_task())  # The loop holds tasks only weakly.
        try:
            await asyncio.sleep(2 * self._delay)
            await self._flowing.wait()
            if self._refusing:
                return
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self.target_port)
            writers.add(far_writer)
            self._writers |= writers
            self.connections += 1
            await asyncio.gather(
                self._pump("up", near_reader, far_writer),
                self._pump("down", far_reader, near_writer),
            )
        except OSError:
            pass  # The target is down, which the dialler sees as a dropped connection.
        finally:
            self._tasks.discard(asyncio.current_task())
            self._writers -= writers
            for writer in writers:
                writer.close()

    async def _pump(self, direction, reader, writer):
        try:
            while chunk := await reader.read(
                self._packet_bytes if self._bytes_per_second else 65536
            ):
                await self._pace(direction, len(chunk))
                await self._flowing.wait()
                if self._refusing:
                    break
                self._bytes[direction] += len(chunk)
                self._after_delay(writer.write, chunk)
                await writer.drain()
        except OSError:
            pass  # Either end may vanish; the other is closed below.
        await asyncio.sleep(self._delay)
        await self._flowing.wait()
        writer.close()

    def _after_delay(self, action, *arguments):
        if self._delay:
            asyncio.get_running_loop().call_later(self._delay, action, *arguments)
        else:
            action(*arguments)

    async def _pace(self, direction, size):
        if rate := self._bytes_per_second:
            now = time.monotonic()
            # The 50 ms of credit make up for sleeps that overrun.
            self._free_at[direction] = max(self._free_at[direction], now - 0.05) + size / rate
            await asyncio.sleep(self._free_at[direction] - now)
