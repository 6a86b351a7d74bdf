"""One run of the load generator against one broker."""

import json
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field

from servers import BIN, Cluster, Server

Figures = dict[str, float]


class Failed(Exception):
    """A delivery was wrong or missing, or the broker refused something."""


@dataclass(frozen=True)
class Trial:
    label: str
    start: Callable[[Cluster], Server]
    options: dict[str, object] = field(default_factory=dict)  # See load/options.hpp.

    def run(self, shared: dict[str, object], folder: str | None) -> Figures:
        with tempfile.TemporaryDirectory(prefix="blaster-bench-", dir=folder) as scratch:
            with Cluster(scratch) as cluster:
                server = self.start(cluster)
                options = shared | server.options | self.options
                command = [str(BIN / "bench_load"), *(f"{k}={v}" for k, v in options.items())]
                if options["work"] == "idle":
                    return {"kB": self._growth(server, command) / int(str(options["others"])) / 1e3}
                return self._flow(server, command)

    def _flow(self, server: Server, command: list[str]) -> Figures:
        result = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if result.returncode != 0:
            raise Failed(f"{self.label}: {result.stderr.strip()}")
        figures: Figures = json.loads(result.stdout)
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
