"""Fails if two types have one name in one namespace.

The linker would keep the inline members of one, use them for both, and say nothing. This relies on
clang-format, which starts a line with whatever is declared directly in a namespace.
"""

import re
import sys
from collections import defaultdict
from pathlib import Path
from typing import Iterator

NAMESPACE = re.compile(r"namespace ([\w:]*) ?\{$")
TYPE = re.compile(r"(?:class|struct|union|enum class|enum) (?:\[\[\w+\]\] )?([\w:]+)(?: |$)")


def shared_types(path: Path) -> Iterator[tuple[str, int]]:
    """The full names and lines of the types that the file defines outside unnamed namespaces."""
    namespaces: list[str] = []
    for number, line in enumerate(path.read_text().splitlines(), 1):
        if opened := NAMESPACE.match(line):
            namespaces.append(opened[1])
        elif line.startswith("}  // namespace"):
            namespaces.pop()
        elif (found := TYPE.match(line)) and all(namespaces):
            yield "::".join([*namespaces, found[1]]), number


def main() -> int:
    places = defaultdict(list)
    for path in sys.argv[1:]:
        for name, line in shared_types(Path(path)):
            places[name].append(f"{path}:{line}")
    clashes = {name: found for name, found in places.items() if len(found) > 1}
    for name, found in clashes.items():
        print(f"{name} is defined at {' and '.join(found)}; rename one")
    return 1 if clashes else 0


if __name__ == "__main__":
    sys.exit(main())
