#!/usr/bin/python3
"""Blaster from Python with no client library: a message, then a job.

Usage: example.py [URL]. Needs the websockets package (Debian: python3-websockets).
"""

import asyncio
import itertools
import json
import sys
from typing import Any

from websockets.client import WebSocketClientProtocol, connect

Frame = dict[str, Any]


class Blaster:
    """One request at a time. Events that arrive before a reply wait in `events`."""

    def __init__(self, socket: WebSocketClientProtocol) -> None:
        self.socket = socket
        self.ids = itertools.count(1)
        self.events: list[Frame] = []

    async def call(self, op: str, **fields: object) -> Frame:
        await self.socket.send(json.dumps({"op": op, "id": next(self.ids), **fields}))
        while "id" not in (frame := await self.read()):
            self.events.append(frame)
        return frame

    async def event(self) -> Frame:
        return self.events.pop(0) if self.events else await self.read()

    async def read(self) -> Frame:
        frame: Frame = json.loads(await self.socket.recv())
        if frame["op"] == "error":
            raise RuntimeError(f"{frame['code']}: {frame['message']}")
        return frame


async def main(url: str) -> None:
    async with connect(url, max_size=None) as socket:
        node = Blaster(socket)

        await node.call("subscribe", sub="scores", topic="rugby/#", initial=False)
        await node.call("publish", topic="rugby/final", data="We win")
        message = await node.event()
        print(f"message on {message['topic']}: {message['data']}")

        await node.call("enqueue", queue="clips", data="highlights.mp4")
        await node.call("enqueue", queue="clips", data="winning-try.mp4", priority=9)
        while jobs := (await node.call("pull", queue="clips"))["jobs"]:
            print(f"job of priority {jobs[0]['priority']}: {jobs[0]['data']}")
            await node.call("done", receipt=jobs[0]["receipt"])


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1] if len(sys.argv) > 1 else "ws://127.0.0.1:3412"))
