#!/usr/bin/python3
"""Blaster from Python: a message, then jobs and their results.

Usage: example.py [URL]. Install the client first: pip install client/python
"""

import asyncio
import sys

import blaster_client


async def encode(job: blaster_client.RunningJob) -> str:
    print(f"job of priority {job.priority}: {job.text}")
    return job.text.replace(".mp4", ".webm")


async def main(url: str) -> None:
    async with await blaster_client.connect(url) as client:
        async with await client.subscribe(topic="rugby/#", initial=False) as scores:
            await client.publish(topic="rugby/final", data="We win")
            message = await anext(scores)
            print(f"message on {message.topic}: {message.text}")

        last = await client.enqueue(queue="clips", data="highlights.mp4")
        await client.enqueue(queue="clips", data="winning-try.mp4", priority=9)
        client.work(encode, queue="clips")
        result = await client.result(queue="clips", job=last.job, wait=10_000)
        print(f"the last is {result.state}: {result.text}")


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1] if len(sys.argv) > 1 else "ws://127.0.0.1:3412"))
