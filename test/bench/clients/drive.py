"""Runs a publisher and a subscriber, each a process. Prints the rate, and each one's CPU time.

    drive.py work=cpp|js|python|lines library=NAME url=URL confirmed=0|1 bin=FOLDER
             bytes=N window=N warm_millis=N millis=N

The programs are main.cpp, load.mjs and load.py, and work in steps of `step` messages:

    role=publish    takes a step for each byte of its input, and at its end waits for the server
    role=print      does the same with lines on its output, in place of a server
    role=lines      publishes each line of its input, as `blaster pub --lines` does
    role=subscribe  checks the order and content of every message, and writes a byte once it has
                    subscribed and after each step. It ends with its input

At most `window` messages are on their way, so no server has cause to drop the subscriber.
"""

import contextlib
import json
import os
import select
import sys
import time
from pathlib import Path
from subprocess import PIPE, Popen
from typing import IO, NamedTuple

STEPS_PER_WINDOW = 8
LONGEST_STALL_SECONDS = 30
READING = '"site":"north","unit":"kPa","value":101.3,"ok":true,"tags":["a","b"],'

Options = dict[str, str]


class Sample(NamedTuple):
    seconds: float
    steps: int
    publisher_seconds: float
    subscriber_seconds: float


def payload_end(size: int) -> str:
    """What follows `{"n":"` and ten digits, in JSON text of `size` bytes with quotes throughout."""
    room = size - len('{"n":"0000000000","note":""}')
    return '",' + READING * (room // len(READING)) + '"note":"' + "x" * (room % len(READING)) + '"}'


def program(options: Options, role: str) -> list[str]:
    words = [f"{name}={value}" for name, value in (options | {"role": role}).items()]
    if options["work"] == "js":
        return ["node", str(Path(__file__).parent / "load.mjs"), *words]
    if options["work"] == "python":
        return [sys.executable, str(Path(__file__).parent / "load.py"), *words]
    if role == "lines" and options["library"] == "blaster":
        promise = "--transient" if options["confirmed"] == "1" else "--unconfirmed"
        words = ["pub", "bench/sensor/0", "--lines", "-", "--url", options["url"], promise]
        return [f"{options['bin']}/blaster", *words]
    return [f"{options['bin']}/bench_clients", *words]


def cpu_seconds(process: Popen[bytes]) -> float:
    user, system = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


class Run:
    def __init__(self, options: Options, processes: contextlib.ExitStack) -> None:
        self._processes = processes
        self._allowed = self._received = 0
        self._subscriber = self._start(program(options, "subscribe"), PIPE)
        self._await_progress()
        if options["work"] == "lines":
            self._source = self._start(program(options, "print"), PIPE)
            self._publisher = self._start(program(options, "lines"), self._source.stdout)
        else:
            self._source = self._publisher = self._start(program(options, "publish"), PIPE)

    def sample_after(self, millis: str) -> Sample:
        assert self._source.stdin
        end = time.monotonic() + int(millis) / 1000
        while time.monotonic() < end:
            steps = self._received + STEPS_PER_WINDOW - self._allowed
            self._allowed += self._source.stdin.write(b"." * steps)
            self._received += self._await_progress()
        times = cpu_seconds(self._publisher), cpu_seconds(self._subscriber)
        return Sample(time.monotonic(), self._received, *times)

    def finish(self) -> None:
        assert self._source.stdin
        self._source.stdin.close()
        while self._received < self._allowed:
            self._received += self._await_progress()
        if self._publisher.wait(LONGEST_STALL_SECONDS) != 0:
            sys.exit("the publisher failed")

    def _start(self, command: list[str], source: int | IO[bytes] | None) -> Popen[bytes]:
        process = self._processes.enter_context(Popen(command, 0, stdin=source, stdout=PIPE))
        self._processes.callback(process.kill)
        return process

    def _await_progress(self) -> int:
        output = self._subscriber.stdout
        assert output
        if not select.select([output], [], [], LONGEST_STALL_SECONDS)[0]:
            sys.exit(f"no message came for {LONGEST_STALL_SECONDS} s")
        return len(output.read(STEPS_PER_WINDOW)) or sys.exit("the subscriber failed")


def measure(options: Options) -> dict[str, float]:
    step = int(options["window"]) // STEPS_PER_WINDOW
    traffic = {
        "step": str(step),
        "topics": "1" if options["work"] == "lines" else "1000",
        "payload_end": payload_end(int(options["bytes"])),
    }
    with contextlib.ExitStack() as processes:
        run = Run(options | traffic, processes)
        first, last = run.sample_after(options["warm_millis"]), run.sample_after(options["millis"])
        run.finish()
    messages = (last.steps - first.steps) * step
    return {
        "rate": messages / (last.seconds - first.seconds),
        "ns sending": (last.publisher_seconds - first.publisher_seconds) * 1e9 / messages,
        "ns receiving": (last.subscriber_seconds - first.subscriber_seconds) * 1e9 / messages,
    }


if __name__ == "__main__":
    try:
        print(json.dumps(measure(dict(word.split("=", 1) for word in sys.argv[1:]))))
    except BrokenPipeError:
        sys.exit("the publisher failed")
    except FileNotFoundError as missing:
        sys.exit(f"there is no {missing.filename}; `make bench` installs and builds what it needs")
