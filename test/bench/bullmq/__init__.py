"""The row for the JavaScript client's worker, beside BullMQ's on a Redis that syncs."""

from dataclasses import replace
from pathlib import Path

import servers
from rows import BLASTER, Check, Row
from trials import Options, Trial


def command(options: Options) -> list[str]:
    words = [f"{name}={value}" for name, value in options.items()]
    return ["node", str(Path(__file__).parent / "drain.mjs"), *words]


BULLMQ_ROW = Row(
    "js-worker",
    "A JavaScript worker drains a queue, 64 jobs at once; Redis with `appendfsync always`",
    {"work": "drain", "jobs": 30_000, "warm_jobs": 5000, "concurrency": 64, "bytes": 128},
    [replace(BLASTER, command=command), Trial("BullMQ", servers.redis, command=command)],
    [Check("Blaster", "BullMQ", 3.0)],
)
