"""Fails unless includes point one way, and the core includes nothing that does I/O.

The arguments are C++ files, named from the repository's root, as includes are.
"""

import re
import sys
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from os.path import commonpath
from pathlib import Path
from typing import Iterator, NamedTuple

BROKER = "base access log domain replica link routing subscribe forward session core"
BROKER += " store console net gateway etcd node"
# Lowest first. A layer, with its subfolders, includes only those before it.
LAYERS = ["client/wire", "config", *(f"broker/{name}" for name in BROKER.split()), "client"]
# The simulator runs these, and so all that they may include.
WITHOUT_IO = LAYERS[: LAYERS.index("broker/core") + 1]

INCLUDE = re.compile(r'\s*#\s*include\s*(["<])([^">]+)')
IO_HEADER = re.compile(r"boost/(asio|beast)\b|sqlite3|openssl/ssl\.h")


class Include(NamedTuple):
    source: Path
    line: int
    header: Path
    quoted: bool

    def __str__(self) -> str:
        return f"{self.source}:{self.line} includes {self.header}"


def includes_of(source: Path) -> Iterator[Include]:
    for number, line in enumerate(source.read_text().splitlines(), 1):
        if found := INCLUDE.match(line):
            yield Include(source, number, Path(found[2]), found[1] == '"')


def layer_of(path: Path) -> str | None:
    return next((layer for layer in LAYERS if path.is_relative_to(layer)), None)


def layer_problem(include: Include, layer: str) -> str | None:
    if layer in WITHOUT_IO and IO_HEADER.match(str(include.header)):
        return f"{layer} must do no I/O; move that to broker/store or broker/net"
    target = layer_of(include.header)
    generated = include.header.suffix == ".inc"
    if include.quoted and not generated and (target is None or ".." in include.header.parts):
        return "it is in no layer; write its path from the repository's root"
    if target and LAYERS.index(target) > LAYERS.index(layer):
        return f"{target} lies above {layer}; move what both need down"
    return None


def folders_joined(include: Include) -> tuple[Path, Path]:
    """The folders at which the two paths part. A folder's own files stand beside its subfolders."""
    ends = include.source.parent, include.header.parent
    depth = len(Path(commonpath(ends)).parts) + 1
    return Path(*ends[0].parts[:depth]), Path(*ends[1].parts[:depth])


def is_one_library(a: Path, b: Path) -> bool:
    """Outside the broker, a subfolder is the private part of its folder, as client/detail is."""
    return a.parts[0] != "broker" and (a == b.parent or b == a.parent)


def cycles(includes: list[Include]) -> Iterator[list[Include]]:
    """Each as one include for each of its steps."""
    graph: dict[Path, dict[Path, Include]] = defaultdict(dict)
    for include in includes:
        source, target = folders_joined(include)
        if source != target and not is_one_library(source, target):
            graph[source].setdefault(target, include)
    while True:
        try:
            TopologicalSorter(graph).prepare()
            return
        except CycleError as error:
            folders = error.args[1]
            yield [graph[source].pop(target) for target, source in zip(folders, folders[1:])]


def problems(sources: list[Path]) -> Iterator[str]:
    within_layers = []
    for source in sources:
        layer = layer_of(source)
        if layer is None:
            if source.parts[0] == "broker":
                yield f"{source} is in no layer; add its folder to LAYERS in scripts/includes.py"
            continue
        for include in includes_of(source):
            if problem := layer_problem(include, layer):
                yield f"{include}, but {problem}"
            elif layer_of(include.header) == layer:
                within_layers.append(include)
    for cycle in cycles(within_layers):
        yield "\n  ".join(["folders include each other; move what both need:", *map(str, cycle)])


def main() -> int:
    found = list(problems([Path(name) for name in sys.argv[1:]]))
    for problem in found:
        print(problem)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
