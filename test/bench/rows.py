"""What is measured, and the targets."""

from dataclasses import dataclass
from functools import partial

import servers
from trials import Options, Trial


@dataclass(frozen=True)
class Check:
    """A figure of the trial `subject`, by itself or as a multiple of that of the trial `base`."""

    subject: str
    base: str | None = None
    least: float | None = None
    most: float | None = None
    figure: str = "rate"


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    options: Options
    trials: list[Trial]
    checks: list[Check]
    steady: bool = False  # Its figures do not depend on the machine's speed, so one round will do.


# Ordinary traffic is the load generator's default: 128 bytes of JSON text, to 1,000 topics.
# The warm-up is long enough to fill Blaster's log in memory, from when on it must also free.
STREAM: Options = {"work": "stream", "warm_millis": 1000}
BATCHED = STREAM | {"per_frame": 64}
PERSISTENT = BATCHED | {"persistent": 1, "window": 1024}
# Large payloads go in smaller frames, with 4 MiB in flight, and take longer to fill the log.
KB_4: Options = {"bytes": 4096, "per_frame": 16, "window": 1024, "warm_millis": 2000}
KB_64: Options = {"bytes": 65536, "per_frame": 1, "window": 64, "warm_millis": 2000}
# Memory grows until each topic has its ten values, which takes longer here.
MANY_TOPICS: Options = {"topics": 200_000, "warm_millis": 4000}
REQUESTS: Options = {"work": "requests", "window": 1024, "per_frame": 64}
JOBS: Options = {"work": "jobs", "window": 256, "per_frame": 64}
# The room left for noise where a cost must not grow. One that grew in step would give 0.1.
UNCHANGED = 0.8
LINK_BYTES = 133.5  # 133, and a share of what the nodes say to each other besides.

BLASTER = Trial("Blaster", servers.blaster)
NATS = Trial("NATS", servers.nats)
MOSQUITTO = Trial("Mosquitto", servers.mosquitto)
MQTT = Trial("Blaster", partial(servers.blaster, protocol="mqtt-ws"))
MOSQUITTO_WS = Trial("Mosquitto", servers.mosquitto_websocket)
JETSTREAM = Trial("JetStream", servers.jetstream)
BEANSTALKD = Trial("beanstalkd", servers.beanstalkd)


def versus(
    name: str, title: str, options: Options, least: float, ours: Trial = BLASTER, peer: Trial = NATS
) -> Row:
    return Row(name, title, options, [ours, peer], [Check(ours.label, peer.label, least)])


def growth(
    name: str, title: str, options: Options, option: str, small: int, least: float | None
) -> Row:
    trials = [Trial(f"{n:,}", servers.blaster, {option: n}) for n in (10 * small, small)]
    return Row(name, title, options, trials, [Check(trials[0].label, trials[1].label, least)])


ROWS = [
    versus(
        "mixed",
        "1 to 1, 64 per frame; topic, size, headers, priority and ttl vary at random",
        BATCHED | {"mixed": 1},
        2.0,
    ),
    Row(
        "single",
        "1 to 1, a frame per message",
        STREAM,
        [BLASTER, NATS, MOSQUITTO],
        [Check("Blaster", "NATS", 2.0), Check("Blaster", "Mosquitto")],
    ),
    Row(
        "batched",
        "1 to 1, 64 per frame",
        BATCHED,
        [BLASTER, Trial("blaster.bin", partial(servers.blaster, protocol="bin")), NATS],
        [Check("Blaster", "NATS", 2.0), Check("blaster.bin", "NATS", 2.0)],
    ),
    versus("header", "With a header that differs in each message", BATCHED | {"header": 1}, 2.0),
    versus("world", "With strings in many scripts", BATCHED | {"world": 1}, 2.0),
    versus("confirmed", "Each confirmed; NATS in verbose mode", BATCHED | {"confirmed": 1}, 2.0),
    versus("meta", "Each with its topic's XML; for NATS a header", BATCHED | {"meta": 1}, 1.0),
    versus("many-topics", "Over 200,000 topics", BATCHED | MANY_TOPICS, 1.2),
    versus("fanout", "1 to 100, deliveries", BATCHED | {"subscribers": 100, "window": 1024}, 3.0),
    versus("4k", "Payloads of 4 kB, 16 per frame", STREAM | KB_4, 1.0),
    versus("64k", "Payloads of 64 kB, a frame each", STREAM | KB_64, 1.0),
    versus(
        "persistent",
        "Persistent and confirmed; 1,024 in flight; JetStream does not sync",
        PERSISTENT,
        3.0,
        peer=JETSTREAM,
    ),
    versus("persistent-4k", "The same with 4 kB", PERSISTENT | KB_4, 1.2, peer=JETSTREAM),
    versus(
        "http",
        "POST /v1/publish; 32 connections, each with one in flight; NATS in verbose mode",
        BATCHED | {"senders": 32, "confirmed": 1},
        1.0,
        Trial("Blaster", servers.blaster, {"sender_protocol": "http"}),
    ),
    versus(
        "link",
        "Slave to master",
        BATCHED,
        2.0,
        Trial("Blaster", servers.blaster_pair),
        Trial("NATS leaf", servers.nats_leaf),
    ),
    versus(
        "dirty",
        "Dirty reads at a slave, while a subscriber at the master gets all too",
        BATCHED,
        1.0,
        Trial("Blaster", servers.blaster_dirty),
        Trial("NATS leaf", servers.nats_leaf_local),
    ),
    Row(
        "consumers",
        "1 to a consumer group of 4, 64 per frame; for NATS a queue group",
        BATCHED | {"members": 4},
        [BLASTER, Trial("ordered", servers.blaster, {"ordered": 1}), NATS],
        [Check("Blaster", "NATS", 2.0), Check("ordered", "NATS")],
    ),
    versus(
        "consumers-link",
        "The same from a slave to members at its master",
        BATCHED | {"members": 4},
        2.0,
        Trial("Blaster", servers.blaster_pair),
        Trial("NATS leaf", servers.nats_leaf),
    ),
    versus("requests", "Request and reply; 1,024 in flight, 64 per frame", REQUESTS, 1.0),
    versus(
        "requests-link",
        "The same from a slave to a service at its master",
        REQUESTS,
        1.0,
        Trial("Blaster", servers.blaster_pair),
        Trial("NATS leaf", servers.nats_leaf),
    ),
    Row(
        "request-latency",
        "Microseconds from request to answer, one in flight",
        REQUESTS | {"window": 1, "per_frame": 1},
        [BLASTER, NATS],
        [Check("Blaster", "NATS", most=1.0, figure=figure) for figure in ("p50", "p99")],
    ),
    Row(
        "link-bytes",
        "Link bytes per message, repeated topic; plain text but for `JSON text`",
        BATCHED | {"warm_millis": 0, "topics": 1, "plain": 1},
        [
            Trial("Blaster", partial(servers.blaster_pair, counted=True)),
            Trial("JSON text", partial(servers.blaster_pair, counted=True), {"plain": 0}),
            Trial(
                "dirtyRead",
                partial(servers.blaster_pair, counted=True, dirty=True),
                {"receiver_port": 0},
            ),
            Trial("NATS leaf", partial(servers.nats_leaf, counted=True)),
            Trial("Mosquitto", servers.mosquitto_bridge),
        ],
        [
            Check("Blaster", most=LINK_BYTES, figure="bytes out"),
            Check("JSON text", figure="bytes out"),
            Check("dirtyRead", most=1, figure="bytes back"),
            Check("Blaster", "NATS leaf", figure="bytes out"),
            Check("Blaster", "Mosquitto", figure="bytes out"),
        ],
        steady=True,
    ),
    Row(
        "latency",
        "Microseconds from publish to delivery, one in flight",
        STREAM | {"window": 1, "warm_millis": 200},
        [BLASTER, NATS],
        [Check("Blaster", "NATS", most=1.2, figure=figure) for figure in ("p50", "p99")],
    ),
    Row(
        "idle",
        "Memory per idle connection, at 10,000",
        {"work": "idle", "others": 10_000},
        [BLASTER, NATS, MOSQUITTO],
        [
            Check("Blaster", most=2.3, figure="kB"),
            Check("Blaster", "NATS", figure="kB"),
            Check("Blaster", "Mosquitto", figure="kB"),
        ],
        steady=True,
    ),
    Row(
        "jobs",
        "Enqueue, pull, done; 256 in flight; JetStream does not sync",
        JOBS,
        [BLASTER, JETSTREAM, BEANSTALKD],
        [Check("Blaster", "JetStream", 2.5), Check("Blaster", "beanstalkd")],
    ),
    versus(
        "workers",
        "The same with 64 workers, each of which holds one job at a time",
        JOBS | {"workers": 64},
        2.0,
        peer=JETSTREAM,
    ),
    versus(
        "jobs-4k",
        "The same with one worker and jobs of 4 kB",
        JOBS | {"bytes": 4096, "per_frame": 16},
        2.0,
        peer=JETSTREAM,
    ),
    Row(
        "one-job",
        "Enqueue, pull, done; one in flight",
        JOBS | {"window": 1},
        [BLASTER, BEANSTALKD],
        [Check("Blaster", "beanstalkd", 1.0)],
    ),
    Row(
        "group-jobs",
        "Enqueue, pull, done; 256 in flight; three replicas",
        JOBS,
        [Trial("Blaster", servers.blaster_group), Trial("JetStream", servers.jetstream_group)],
        [Check("Blaster", "JetStream", 1.0)],
    ),
    Row(
        "tls",
        "1 to 1, 64 per frame, over TLS",
        BATCHED,
        [
            Trial("Blaster", partial(servers.blaster, tls=True)),
            Trial("NATS", partial(servers.nats, tls=True)),
        ],
        [Check("Blaster", "NATS")],
    ),
    Row(
        "socket",
        "1 to 1, xmlBlaster's SOCKET protocol, oneway",
        STREAM,
        [Trial("Blaster", partial(servers.blaster, protocol="socket"))],
        [Check("Blaster", least=100_000)],
    ),
    versus("mqtt", "MQTT over WebSocket, 1 to 1 at QoS 0", STREAM, 8.0, MQTT, MOSQUITTO_WS),
    versus(
        "mqtt-fanout",
        "The same from 1 to 100, deliveries",
        STREAM | {"subscribers": 100, "window": 1024},
        40.0,
        MQTT,
        MOSQUITTO_WS,
    ),
    versus(
        "mqtt-qos1",
        "1 to 1 at QoS 1; 256 in flight; Mosquitto does not sync",
        STREAM | {"persistent": 1, "window": 256},
        2.0,
        MQTT,
        MOSQUITTO_WS,
    ),
    Row(
        "mqtt-idle",
        "Memory per idle MQTT connection over WebSocket, at 10,000",
        {"work": "idle", "others": 10_000},
        [MQTT],
        [Check("Blaster", most=4, figure="kB")],
        steady=True,
    ),
    growth("topics", "Publishing over this many topics", BATCHED, "topics", 100_000, None),
    growth(
        "subscriptions",
        "Publishing beside this many subscriptions that do not match",
        BATCHED,
        "others",
        10_000,
        UNCHANGED,
    ),
    growth("queues", "Jobs beside this many other queues", JOBS, "others", 10_000, UNCHANGED),
    Row(
        "busy-keys",
        "Jobs in a queue where this many others wait behind 1,000 busy keys",
        JOBS,
        [Trial(f"{n:,}", servers.blaster, {"blocked": n}) for n in (1_000_000, 0)],
        [Check("1,000,000", "0", UNCHANGED)],
    ),
    growth("size", "Publishing payloads of this many bytes", BATCHED, "bytes", 128, None),
]
