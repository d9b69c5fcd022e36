# SPDX-License-Identifier: GPL-2.0
"""The record of the ABI, and which departures from it break a program or a peer.

Each part has a file of "name = value" lines. Lines are only ever appended: a struct that has
grown has one for each size that it has had, and the last counts. A change that is meant, such as
a new soname or wire version, takes deleting the old lines by hand, where a reviewer sees it.
"""

import re
from dataclasses import dataclass
from pathlib import Path

from declarations import Entries

AT_THE_END = "at the end"
WITH_A_VERSION = "at the end, with a new symbol version"
HEADING = """\
# SPDX-License-Identifier: GPL-2.0
# What programs and peers rely on. "selftests/host/abi.py --record" appends to this.
"""
IOCTL_SIZE = 0x3fff << 16


@dataclass
class Verdict:
    breaks: dict[str, str]
    additions: Entries


def parse(text: str) -> Entries:
    lines = (line.split(" = ", 1) for line in text.splitlines() if not line.startswith("#"))
    return {name: value for name, value in lines}


def read(path: Path) -> Entries:
    return parse(path.read_text()) if path.exists() else {}


def append(path: Path, entries: Entries) -> None:
    text = path.read_text() if path.exists() else HEADING
    path.write_text(text + "".join(f"{name} = {value}\n" for name, value in entries.items()))


def numbers(value: str, word: str) -> list[int]:
    """The number after the word, for 64-bit and for 32-bit programs."""
    found = re.findall(rf"\b{word} (\d+)", value)
    return [int(found[0]), int(found[-1])]


def extents(field: str) -> list[range]:
    return [range(offset, offset + size)
            for offset, size in zip(numbers(field, "offset"), numbers(field, "size"))]


def is_reserved(name: str) -> bool:
    return bool(re.fullmatch(r"struct \w+\.reserved\d*", name))


@dataclass
class Comparison:
    old: Entries
    new: Entries
    # Whether some call has gained a second symbol version.
    has_new_version: bool

    def may_grow(self, struct: str) -> bool:
        growth = self.old.get(f"growth of {struct}")
        return growth == AT_THE_END or (growth == WITH_A_VERSION and self.has_new_version)

    def has_grown(self, name: str) -> bool:
        old, new = self.old[name], self.new[name]
        if name.startswith("ioctl "):
            (struct, before), (same, after) = (each.rsplit(", ", 1) for each in (old, new))
            return struct == same and self.may_grow(struct) and int(after, 16) > int(before, 16) \
                and not (int(after, 16) ^ int(before, 16)) & ~IOCTL_SIZE
        struct, _, field = name.partition(".")
        if field:
            # One that is not the last moves those after it, which is a break of its own.
            kind = old.partition(",")[0]
            return self.may_grow(struct) and self.may_grow(kind) and \
                new.startswith(f"{kind},") and numbers(new, "offset") == numbers(old, "offset")
        return self.may_grow(name) and numbers(new, "size") != numbers(old, "size") and all(
            after >= before for word in ("size", "align")
            for before, after in zip(numbers(old, word), numbers(new, word)))

    def has_room(self, struct: str, field: str) -> bool:
        """Padding is no room: an old program leaves anything in it."""
        rooms = [extents(value) for name, value in self.old.items()
                 if is_reserved(name) and name.startswith(f"{struct}.")]
        if self.may_grow(struct):
            rooms.append([range(size, 2**32) for size in numbers(self.old[struct], "size")])
        return any(all(used[0] in free and used[-1] in free
                       for used, free in zip(extents(field), room)) for room in rooms)

    def fault(self, name: str) -> str | None:
        struct, _, field = name.partition(".")
        if name not in self.new:
            return None if is_reserved(name) else f"is gone; it was {self.old[name]}"
        if field and re.match("struct |union ", name) and struct in self.old and \
                (name not in self.old or is_reserved(name)):
            return None if self.has_room(struct, self.new[name]) else \
                "is neither in a reserved field nor past the end of a struct that may grow"
        if name in self.old and not self.has_grown(name):
            return f"was {self.old[name]}, and is now {self.new[name]}"
        return None


def judge(old: Entries, new: Entries) -> Verdict:
    symbols = {name.split("@")[0] for name in old if name.startswith("symbol ")}
    comparison = Comparison(old, new, any(name.split("@")[0] in symbols
                                          for name in new.keys() - old.keys()))
    changed = [name for name in old | new if old.get(name) != new.get(name)]
    breaks = {name: fault for name in changed if (fault := comparison.fault(name))}
    return Verdict(breaks, {name: new[name] for name in changed
                            if name in new and name not in breaks})
