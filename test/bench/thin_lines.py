"""An edge and a hub on a thin line with a round trip of 600 ms, beside a NATS leaf node with
JetStream and a Mosquitto bridge. Exits with 1 if a target is missed.

Each backlog builds up while the line is cut. The line holds 64 KiB beyond what is in flight.
"""

import argparse
import json
import math
import signal
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from servers import Cluster
from thin_pairs import PAIRS, Message, Pair

PAYLOAD_BYTES = 200
SLOW, FAST = 9_600, 2_000_000  # Bits a second.
LEAST_SHARE = 90
MOST_ALARM_SECONDS = 5
LEAST_SAVING = 100
ALARM_PATIENCE = 40


def payload(number: int, size: int = PAYLOAD_BYTES) -> str:
    return f"{number:0{size}d}"


def backlog(count: int) -> list[Message]:
    return [Message(f"log/{number % 100}", payload(number)) for number in range(count)]


def share(pair: Pair, bits_per_second: int, seconds: float) -> float:
    """The percentage of the line that carries payload, once the backlog has flowed for 8 s."""
    per_second = bits_per_second / 8 / PAYLOAD_BYTES
    pair.queue(backlog(round(per_second * (seconds + 20))))
    pair.line.open(bits_per_second)
    if not pair.wait_for(lambda: pair.arrivals, 40):
        return 0
    start = pair.arrivals[0].time + 8
    time.sleep(start + seconds - time.monotonic())
    pair.wait_for(lambda: pair.arrivals[-1].time > start + seconds + 0.1, 10)
    # From one burst's end to another's, since a slow line delivers several at once.
    times = [arrival.time for arrival in pair.arrivals]
    ends = [at for at, later in zip(times, times[1:]) if later - at > 0.001 and at > start]
    if len(ends) < 2:
        return 0
    count = len({arrival.data for arrival in pair.arrivals if ends[0] < arrival.time <= ends[-1]})
    return 100 * count / (ends[-1] - ends[0]) / per_second


def alarm(pair: Pair) -> float:
    """Seconds that an alarm takes behind an hour of backlog; infinity if it does not pass."""
    pair.queue(backlog(3600 * SLOW // 8 // PAYLOAD_BYTES))
    pair.line.open(SLOW)
    pair.wait_for(lambda: pair.arrivals, 40)
    time.sleep(5)
    start = time.monotonic()
    pair.queue([Message("alarm", "fire", urgent=True)])

    def arrived() -> list[float]:
        return [arrival.time for arrival in pair.arrivals if arrival.data == "fire"]

    return arrived()[0] - start if pair.wait_for(arrived, ALARM_PATIENCE) else math.inf


def catch_up(pair: Pair, reports: int) -> float:
    """The bytes, both ways, until the hub has each of 100 topics' last position."""
    positions = [
        Message(f"ship/{number % 100}", json.dumps({"n": number, "at": "54.3233N 10.1228E"}), True)
        for number in range(reports)
    ]
    pair.queue(positions)
    pair.line.open(None)
    wanted = {message.data for message in positions[-100:]}
    if not pair.wait_for(lambda: wanted <= {one.data for one in pair.arrivals[-1000:]}, 180):
        return math.inf
    return pair.line.bytes


def measure(labels: list[str], trial: Callable[[Pair], float], unit: str) -> dict[str, float]:
    """The brokers run side by side, since it is the line that limits them."""

    def run(label: str) -> float:
        with Cluster.temporary() as cluster, PAIRS[label](cluster) as pair:
            return trial(pair)

    with ThreadPoolExecutor() as pool:
        figures = dict(zip(labels, pool.map(run, labels)))
    for label, value in figures.items():
        text = "did not arrive in time" if value == math.inf else f"{value:,.1f} {unit}"
        print(f"  {label}: {text}", flush=True)
    return figures


def judge(target: str, met: bool) -> bool:
    print(f"  Blaster's target, {target}: {'met' if met else 'MISSED'}", flush=True)
    return met


def share_row(labels: list[str], bits_per_second: int, seconds: float) -> bool:
    print(f"Share of {bits_per_second:,} bit/s that carries payloads of {PAYLOAD_BYTES} bytes")
    figures = measure(labels, lambda pair: share(pair, bits_per_second, seconds), "%")
    return judge(f"at least {LEAST_SHARE} %", figures["Blaster"] >= LEAST_SHARE)


def alarm_row(labels: list[str]) -> bool:
    print(f"An alarm behind an hour of backlog at {SLOW:,} bit/s, given {ALARM_PATIENCE} s")
    figures = measure(labels, alarm, "s")
    return judge(f"at most {MOST_ALARM_SECONDS} s", figures["Blaster"] <= MOST_ALARM_SECONDS)


def catch_up_row(labels: list[str], reports: int) -> bool:
    print(f"Catching up after {reports:,} position reports on 100 topics")
    figures = measure(labels, lambda pair: catch_up(pair, reports), "bytes")
    own = figures.pop("Blaster")
    return own < math.inf and all(
        [
            judge(f"1/{LEAST_SAVING} of {label}; 1/{peer / own:.0f}", own * LEAST_SAVING <= peer)
            for label, peer in figures.items()
            if label != "NATS, last value"
        ]
    )


def main() -> None:
    rows: dict[str, Callable[[], bool]] = {
        "slow": lambda: share_row(streaming, SLOW, options.seconds),
        "fast": lambda: share_row(streaming, FAST, options.seconds),
        "alarm": lambda: alarm_row(streaming),
        "catch-up": lambda: catch_up_row(labels, options.reports),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=list(rows), help="any of: " + ", ".join(rows))
    parser.add_argument("--seconds", type=float, default=15, help="of each share (default 15)")
    parser.add_argument("--reports", type=int, default=100_000, help="to catch up on")
    parser.add_argument("--alone", action="store_true", help="leave out the other brokers")
    options = parser.parse_args()
    if not set(options.rows) <= set(rows) or options.seconds < 5 or options.reports < 100:
        parser.error(f"the rows are {', '.join(rows)}; give at least 5 seconds and 100 reports")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    labels = ["Blaster"] if options.alone else list(PAIRS)
    streaming = [label for label in labels if label != "NATS, last value"]
    sys.exit(0 if all([rows[name]() for name in options.rows]) else 1)


if __name__ == "__main__":
    main()
