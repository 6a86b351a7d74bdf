"""One end of a run, through Blaster's Python client or paho at QoS 1. drive.py describes the roles.

`library` is blaster (for asyncio), blocking or paho. Each has 1,000 publishes in flight.
With mixed=1 the messages go to a domain, and vary in size, headers, priority and ttl. paho then
speaks MQTT 5, which has properties for headers and ttl, unless bare=1 lets it leave them out.
"""

import asyncio
import collections
import itertools
import os
import random
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

sys.path.append(str(Path(__file__).resolve().parents[3] / "client/python"))
from blaster_client import blocking, connect  # noqa: E402

IN_FLIGHT = 1000
OPTIONS = dict(word.split("=", 1) for word in sys.argv[1:])
STEP = int(OPTIONS["step"])
TOPICS = [f"bench/sensor/{number}" for number in range(int(OPTIONS["topics"]))]
NUMBERS = itertools.count()
MIXED = OPTIONS.get("mixed") == "1"
DOMAIN = "PLANT" if MIXED else ""
WITH_PROPERTIES = MIXED and "bare" not in OPTIONS


def shape(chance: random.Random) -> tuple[str, dict[str, Any]]:
    """The end of a payload, and the other fields of its publish."""
    end = OPTIONS["payload_end"]
    if not MIXED:
        return end, {}
    fields: dict[str, Any] = {"domain": DOMAIN}
    optional = {"headers": {"trace": f"{chance.getrandbits(64):x}"}, "priority": 7, "ttl": 600_000}
    fields |= {name: value for name, value in optional.items() if chance.random() < 0.5}
    return (2 * end)[-chance.randrange(len(end) // 4, len(end) * 7 // 4) :], fields


SHAPES = [shape(random.Random(seed)) for seed in range(256)]
Message = tuple[str, str, dict[str, Any]]


def message(number: int) -> Message:
    topic = TOPICS[((number * 2654435761 & 0xFFFFFFFF) >> 8) % len(TOPICS)]
    end, fields = SHAPES[number & 255]
    return topic, f'{{"n":"{number:010}{end}', fields


def allowed_messages() -> Iterator[Message]:
    while steps := os.read(0, 64):
        yield from map(message, itertools.islice(NUMBERS, len(steps) * STEP))


def receive(topic: str, payload: str) -> None:
    number = next(NUMBERS)
    if (topic, payload) != message(number)[:2]:
        print(f"in place of message {number} came {payload!r} on {topic!r}", file=sys.stderr)
        os._exit(1)
    if (number + 1) % STEP == 0:
        os.write(1, b".")


def subscribed() -> None:
    def end_with_input() -> None:
        sys.stdin.read()
        os._exit(0)

    threading.Thread(target=end_with_input, daemon=True).start()
    os.write(1, b".")


async def publish_with_asyncio() -> None:
    allowed, publishers = 0, 0

    async def publish_while_allowed() -> None:
        nonlocal allowed, publishers
        while allowed:
            allowed -= 1
            topic, data, fields = message(next(NUMBERS))
            await client.publish(topic=topic, data=data, **fields)
        publishers -= 1

    async with await connect(OPTIONS["url"]) as client, asyncio.TaskGroup() as tasks:
        while steps := await asyncio.to_thread(os.read, 0, 64):
            allowed += len(steps) * STEP
            for publishers in range(publishers + 1, IN_FLIGHT + 1):
                tasks.create_task(publish_while_allowed())


async def subscribe_with_asyncio() -> None:
    events = await (await connect(OPTIONS["url"])).subscribe(domain=DOMAIN, topic="bench/#")
    subscribed()
    async for event in events:
        receive(event.topic, event.text)


def publish_blocking() -> None:
    answers: collections.deque[Future[Any]] = collections.deque()
    with blocking.connect(OPTIONS["url"]) as client:
        for topic, data, fields in allowed_messages():
            answers.append(client.start(client.publish, topic=topic, data=data, **fields))
            if len(answers) > 2 * IN_FLIGHT:
                answers.popleft().result()
        for answer in answers:
            answer.result()


def subscribe_blocking() -> None:
    events = blocking.connect(OPTIONS["url"]).subscribe(domain=DOMAIN, topic="bench/#")
    subscribed()
    for event in events:
        receive(event.topic, event.text)


def connect_paho() -> Any:
    from paho.mqtt import client as mqtt  # type: ignore[import]

    client = mqtt.Client(protocol=mqtt.MQTTv5 if WITH_PROPERTIES else mqtt.MQTTv311)
    url = urlsplit(OPTIONS["url"])
    client.max_inflight_messages_set(0)
    client.connect(url.hostname, url.port)
    return client


def properties_of(fields: dict[str, Any]) -> Any:
    from paho.mqtt.properties import PacketTypes, Properties  # type: ignore[import]

    if not WITH_PROPERTIES or not fields.keys() & {"headers", "ttl"}:
        return None
    properties = Properties(PacketTypes.PUBLISH)
    if "headers" in fields:
        properties.UserProperty = list(fields["headers"].items())
    if "ttl" in fields:
        properties.MessageExpiryInterval = fields["ttl"] // 1000
    return properties


def publish_with_paho() -> None:
    """The window is kept here, as paho's own costs it a walk through all that is in flight."""
    client, room = connect_paho(), threading.Semaphore(IN_FLIGHT)
    client.on_publish = lambda *_: room.release()
    properties = {id(fields): properties_of(fields) for _, fields in SHAPES}
    client.loop_start()
    for topic, data, fields in allowed_messages():
        room.acquire()
        client.publish(topic, data, qos=1, properties=properties[id(fields)])
    for _ in range(IN_FLIGHT):
        room.acquire()


def subscribe_with_paho() -> None:
    client = connect_paho()
    client.on_subscribe = lambda *_: subscribed()
    client.on_message = lambda _client, _data, got: receive(got.topic, got.payload.decode())
    client.subscribe("bench/#", qos=1)
    client.loop_forever()


def main() -> None:
    publishes = OPTIONS["role"] == "publish"
    if OPTIONS["library"] == "paho":
        publish_with_paho() if publishes else subscribe_with_paho()
    elif OPTIONS["library"] == "blocking":
        publish_blocking() if publishes else subscribe_blocking()
    else:
        asyncio.run(publish_with_asyncio() if publishes else subscribe_with_asyncio())


if __name__ == "__main__":
    main()
