"""What is measured, and the targets."""

from dataclasses import dataclass
from functools import partial

import servers
from trials import Trial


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
    options: dict[str, object]
    trials: list[Trial]
    checks: list[Check]


# The warm-up is long enough to fill Blaster's log in memory, from when on it must also free.
STREAM: dict[str, object] = {"work": "stream", "warm_millis": 1000}
BATCHED = STREAM | {"per_frame": 64}
JOBS: dict[str, object] = {"work": "jobs", "window": 256, "per_frame": 64}
# The room left for noise where a cost must not grow. One that grew in step would give 0.1.
UNCHANGED = 0.8

BLASTER = Trial("Blaster", servers.blaster)
NATS = Trial("NATS", servers.nats)
MOSQUITTO = Trial("Mosquitto", servers.mosquitto)
JETSTREAM = Trial("JetStream", servers.jetstream)
BEANSTALKD = Trial("beanstalkd", servers.beanstalkd)


def growth(
    name: str, title: str, options: dict[str, object], option: str, small: int, least: float | None
) -> Row:
    trials = [Trial(f"{n:,}", servers.blaster, {option: n}) for n in (10 * small, small)]
    return Row(name, title, options, trials, [Check(trials[0].label, trials[1].label, least)])


ROWS = [
    Row(
        "single",
        "1 to 1, a frame per message",
        STREAM,
        [BLASTER, NATS, MOSQUITTO],
        [Check("Blaster", "NATS", 1.0), Check("Blaster", "Mosquitto")],
    ),
    Row(
        "batched",
        "1 to 1, 64 per frame",
        BATCHED,
        [BLASTER, Trial("blaster.bin", partial(servers.blaster, protocol="bin")), NATS],
        [Check("Blaster", "NATS", 1.5), Check("blaster.bin", "NATS", 2.0)],
    ),
    Row(
        "mixed",
        "1 to 1, 64 per frame, each to another of 100 topics",
        BATCHED | {"topics": 100},
        [BLASTER, NATS],
        [Check("Blaster", "NATS")],
    ),
    Row(
        "unlike",
        "1 to 1, 64 per frame, each with another priority, so that they make no burst",
        BATCHED | {"unlike": 1},
        [BLASTER, NATS],
        [Check("Blaster", "NATS")],
    ),
    Row(
        "fanout",
        "1 to 100, deliveries",
        BATCHED | {"subscribers": 100, "window": 1024},
        [BLASTER, NATS],
        [Check("Blaster", "NATS", 1.5)],
    ),
    Row(
        "link",
        "Slave to master",
        BATCHED,
        [Trial("Blaster", servers.blaster_pair), Trial("NATS leaf", servers.nats_leaf)],
        [Check("Blaster", "NATS leaf", 1.25)],
    ),
    Row(
        "link-bytes",
        "Link bytes per message, repeated topic",
        BATCHED | {"warm_millis": 0},
        [
            Trial("Blaster", partial(servers.blaster_pair, counted=True)),
            Trial("dirtyRead", partial(servers.blaster_pair, counted=True, dirty=True)),
            Trial("NATS leaf", partial(servers.nats_leaf, counted=True)),
            Trial("Mosquitto", servers.mosquitto_bridge),
        ],
        [
            Check("Blaster", most=137, figure="bytes out"),
            Check("dirtyRead", most=1, figure="bytes back"),
            Check("Blaster", "NATS leaf", figure="bytes out"),
            Check("Blaster", "Mosquitto", figure="bytes out"),
        ],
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
            Check("Blaster", most=8, figure="kB"),
            Check("Blaster", "NATS", figure="kB"),
            Check("Blaster", "Mosquitto", figure="kB"),
        ],
    ),
    Row(
        "jobs",
        "Enqueue, pull, done; 256 in flight; JetStream does not sync",
        JOBS,
        [BLASTER, JETSTREAM, BEANSTALKD],
        [Check("Blaster", "JetStream", 1.0), Check("Blaster", "beanstalkd")],
    ),
    Row(
        "one-job",
        "Enqueue, pull, done; one in flight",
        JOBS | {"window": 1},
        [BLASTER, BEANSTALKD],
        [Check("Blaster", "beanstalkd", 0.8)],
    ),
    Row(
        "group-jobs",
        "Enqueue, pull, done; 256 in flight; three replicas",
        JOBS,
        [Trial("Blaster", servers.blaster_group), Trial("JetStream", servers.jetstream_group)],
        [Check("Blaster", "JetStream", 1.0)],
    ),
    Row(
        "persistent",
        "1 to 1, persistent and confirmed; 256 in flight; JetStream does not sync",
        BATCHED | {"persistent": 1, "window": 256},
        [BLASTER, JETSTREAM],
        [Check("Blaster", "JetStream")],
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
    growth("size", "Publishing payloads of this many bytes", BATCHED, "bytes", 128, None),
]
