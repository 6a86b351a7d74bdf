"""Fails if two types have one name in one namespace, or anywhere under broker/.

In one namespace, the linker would keep the inline members of one, use them for both, and say
nothing. In the broker, a name should also lead a reader to one place. A nested type goes by its
owner's name. This relies on clang-format, which starts a line with whatever is declared directly
in a namespace.
"""

import re
import sys
from collections import defaultdict
from pathlib import Path
from typing import Iterator

NAMESPACE = re.compile(r"namespace ([\w:]*) ?\{$")
TYPE = re.compile(r"(?:class|struct|union|enum class|enum) (?:\[\[\w+\]\] )?([\w:]+)(?: |$)")


def unique_names(path: Path) -> Iterator[tuple[str, int]]:
    """The names that the file's types may share with no other, and their lines."""
    namespaces: list[str] = []
    for number, line in enumerate(path.read_text().splitlines(), 1):
        if opened := NAMESPACE.match(line):
            namespaces.append(opened[1])
        elif line.startswith("}  // namespace"):
            namespaces.pop()
        elif found := TYPE.match(line):
            if path.parts[0] == "broker":
                yield found[1], number
            if all(namespaces):
                yield "::".join(["", *namespaces, found[1]]), number


def main() -> int:
    places = defaultdict(list)
    for path in sys.argv[1:]:
        for name, line in unique_names(Path(path)):
            places[name].append(f"{path}:{line}")
    clashes = {tuple(found): name for name, found in places.items() if len(found) > 1}
    for found, name in clashes.items():
        print(f"{name} is defined at {' and '.join(found)}; rename one")
    return 1 if clashes else 0


if __name__ == "__main__":
    sys.exit(main())
