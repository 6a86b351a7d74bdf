"""One run of a load program against one broker."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from servers import Cluster, Server

Figures = dict[str, float]
Options = dict[str, object]

# Apart from BLASTER_BIN, so that this tree's load can be put on another version's nodes.
LOAD_BIN = Path(os.environ.get("BLASTER_LOAD_BIN", Path(__file__).parents[2] / "build" / "bin"))


class Failed(Exception):
    """A delivery was wrong or missing, or the broker refused something."""


def bench_load(options: Options) -> list[str]:
    pairs = (f"{name}={value}" for name, value in options.items() if name != "tcp_port")
    return [str(LOAD_BIN / "bench_load"), *pairs]


@contextlib.contextmanager
def profiled(file: str | None, pids: list[int], after_millis: object) -> Iterator[None]:
    if not file:
        yield
        return
    if not shutil.which("perf"):
        raise Failed("--perf needs perf, from the package linux-perf")
    delay = ["-D", str(after_millis)] if after_millis else []  # perf refuses a delay of 0.
    command = ["perf", "record", "-q", "-o", file, *delay]
    with subprocess.Popen([*command, "-p", ",".join(map(str, pids))]) as perf:
        try:
            yield
        finally:
            perf.send_signal(signal.SIGINT)


@dataclass(frozen=True)
class Trial:
    """`command` makes a load program's command line from the options of row, server and trial.

    The program prints its figures as one JSON object, or says what went wrong and exits with 1.
    """

    label: str
    start: Callable[[Cluster], Server]
    options: Options = field(default_factory=dict)  # See load/options.hpp.
    command: Callable[[Options], list[str]] = bench_load

    def run(self, shared: Options, folder: str | None, perf: str | None = None) -> Figures:
        with Cluster.temporary(folder) as cluster:
            server = self.start(cluster)
            options = shared | server.options | self.options
            command = self.command(options)
            if options["work"] == "idle":
                return {"kB": self._growth(server, command) / int(str(options["others"])) / 1e3}
            with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as load:
                with profiled(perf, [load.pid, *cluster.pids()], options.get("warm_millis") or 1):
                    output, errors = load.communicate()
            if load.returncode != 0:
                raise Failed(f"{self.label}: {errors.decode(errors='replace').strip()}")
            return self._figures(server, output)

    def _figures(self, server: Server, output: bytes) -> Figures:
        figures: Figures = json.loads(output)
        if server.link:
            figures["bytes out"] = server.link.bytes_up / figures["sent"]
            figures["bytes back"] = server.link.bytes_down / figures["sent"]
        return figures

    def _growth(self, server: Server, command: list[str]) -> int:
        """The resident bytes that the idle connections add."""
        before: int = server.process.rss()
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as load:
            assert load.stdout
            load.stdout.readline()
            after: int = server.process.rss()
        if load.returncode != 0:
            raise Failed(f"{self.label}: the connections did not all stay open")
        return after - before
