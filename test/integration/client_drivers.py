"""Drives the C++, JavaScript and Python clients alike, through the programs client/driver.*.

A driver reads the protocol's requests, a line each, makes them through its library, and prints the
replies and events. It closes its client at the end of its input. Its arguments are NAME=VALUE:
`url` (one or more), `ca`, `timeout`, `linger`, `buffer` (about so many events), `tokens` (a file
that is read for each token), and for workers `lease` (1500) and `jobs` (1 at a time).

    subscribe   One whose `sub` is "slow" is not read until the next `ping`
    ack         Gives the library the oldest unacknowledged event with that `seq`
    worker      Runs the worker loop. For each job it prints a message of the
                `sub` "worker", with the payload and the attempt. Then, by the payload, it does
                "throw", "give up", "snooze" (once), return "too much" (5,000 bytes), "stop" its
                worker and wait for that, or "hold" a first attempt at a progress of 50 until it
                prints "lost". Otherwise it returns "did PAYLOAD"
"""

import itertools
import json
import os
import subprocess
import sys
import threading

from support import BIN, ROOT, TIMEOUT, wait_until

FOLDER = ROOT / "test/integration/client"
COMMANDS = {
    "cpp": [BIN / "client_driver"],
    "js": ["node", FOLDER / "driver.mjs"],
    "python": [sys.executable, FOLDER / "driver.py"],
}


class Driver:
    def __init__(self, language, *urls, **options):
        pairs = [*(("url", url) for url in urls), *options.items()]
        self._process = subprocess.Popen(
            [*COMMANDS[language], *(f"{name}={value}" for name, value in pairs)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | {"PYTHONPATH": str(ROOT / "client/python")},
        )
        self._ids = itertools.count(1)
        self._replies = {}
        self._events = []
        self._reader = threading.Thread(target=self._read)
        self._reader.start()

    def ask(self, op, **fields):
        """Returns the id, for answer()."""
        id = next(self._ids)
        print(json.dumps({"op": op, "id": id, **fields}), file=self._process.stdin, flush=True)
        return id

    def answer(self, id, timeout=TIMEOUT):
        """The reply, good or bad."""
        self._wait(lambda: id in self._replies, f"the reply to {id}", timeout)
        return self._replies[id]

    def call(self, op, **fields):
        reply = self.answer(self.ask(op, **fields))
        assert reply["op"] == "ok", reply
        return reply

    def events(self, count, timeout=TIMEOUT):
        """All so far, once there are so many."""
        self._wait(lambda: len(self._events) >= count, f"{count} events", timeout)
        return list(self._events)

    def seen(self, count, timeout=TIMEOUT):
        """As events(), but the payload of each message and the op of any other event."""
        return [
            it["data"] if it["op"] == "message" else it["op"] for it in self.events(count, timeout)
        ]

    def close(self):
        self._process.stdin.close()
        assert self._process.wait(TIMEOUT) == 0

    def kill(self):
        self._process.kill()
        self._process.wait()
        self._reader.join()

    def _wait(self, condition, what, timeout):
        wait_until(lambda: condition() or not self._reader.is_alive(), what, timeout)
        assert condition(), f"the driver ended before {what}"

    def _read(self):
        for frame in map(json.loads, self._process.stdout):
            if "id" in frame:
                self._replies[frame["id"]] = frame
            else:
                self._events.append(frame)
