"""The rows for Blaster's own clients, each beside NATS's or paho.

Each library speaks to its own server: Blaster's over WebSocket, and NATS's over plain TCP, as
libnats and the npm package have no WebSocket.
"""

import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import servers
from rows import BLASTER, JETSTREAM, NATS, Check, Row
from trials import LOAD_BIN, Options, Trial

UNCONFIRMED = "Both: at most once, no answers. Only Blaster keeps values and a log to resume from"
CONFIRMED = "Both: in memory, each answered, 1,000 in flight. Only Blaster's can be resent safely"

CLIENTS = {
    "cpp": "The C++ client beside libnats",
    "js": "The JavaScript client beside the npm package nats",
    "lines": "`blaster pub --lines` beside libnats reading lines, on one topic",
}
ORDINARY: Options = {"confirmed": 0, "bytes": 128, "window": 8192, "warm_millis": 1000}
VARIANTS: dict[str, tuple[str, Options]] = {
    "": ("unconfirmed", ORDINARY),
    "-confirmed": ("each confirmed", ORDINARY | {"confirmed": 1}),
    "-4k": ("unconfirmed, 4 kB", ORDINARY | {"bytes": 4096, "window": 1024, "warm_millis": 2000}),
}


def command(options: Options) -> list[str]:
    if options["protocol"] == "nats":
        server = {"library": "nats", "url": f"nats://127.0.0.1:{options['tcp_port']}"}
    else:
        library = str(options.get("library", "blaster"))
        server = {"library": library, "url": f"ws://127.0.0.1:{options['port']}"}
    words = [f"{name}={value}" for name, value in (options | server | {"bin": LOAD_BIN}).items()]
    return [sys.executable, str(Path(__file__).parent / "drive.py"), *words]


def client_row(client: str, variant: str) -> Row:
    title, load = VARIANTS[variant]
    trials = [
        replace(trial, command=command)
        for trial in (BLASTER, JETSTREAM if load["confirmed"] else NATS)
    ]
    peer = trials[1].label
    # The lines are received through the C++ libraries, which have rows of their own.
    costs = ["ns sending"] if client == "lines" else ["ns sending", "ns receiving"]
    checks = [Check("Blaster", peer, 1.0), *(Check("Blaster", peer, figure=ns) for ns in costs)]
    if client == "js" and not load["confirmed"]:
        trials.append(Trial("NATS callback", NATS.start, {"callback": 1}, command))
        checks.append(Check("Blaster", "NATS callback"))
    promises = CONFIRMED if load["confirmed"] else UNCONFIRMED
    heading = f"{CLIENTS[client]}, {title}\n  {promises}"
    return Row(client + variant, heading, load | {"work": client}, trials, checks)


def python_row(mixed: bool) -> Row:
    mosquitto = partial(servers.mosquitto, more="max_inflight_messages 0")
    other = Trial("paho, Mosquitto", mosquitto, {"library": "paho"}, command)
    if mixed:
        other = Trial("paho, no headers", servers.blaster, {"library": "paho", "bare": 1}, command)
    trials = [
        Trial("asyncio", servers.blaster, {}, command),
        Trial("blocking", servers.blaster, {"library": "blocking"}, command),
        Trial("paho", servers.blaster, {"library": "paho"}, command),
        other,
    ]
    checks = [
        check
        for ours in ("asyncio", "blocking")
        for check in (Check(ours, "paho", 2.0), Check(ours, other.label))
    ]
    heading = (
        "The Python client beside paho at QoS 1, which uses plain TCP"
        + ("; size, headers, priority and ttl vary" if mixed else "")
        + "\n  All: each answered, 1,000 in flight. Blaster syncs, and Mosquitto does not"
    )
    load = ORDINARY | {"confirmed": 1, "work": "python", "mixed": int(mixed)}
    return Row("python-mixed" if mixed else "python", heading, load, trials, checks)


CLIENT_ROWS = [
    python_row(mixed=False),
    python_row(mixed=True),
    *(client_row(client, variant) for client in CLIENTS for variant in VARIANTS),
]
