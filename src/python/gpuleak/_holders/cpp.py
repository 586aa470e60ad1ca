"""Reads C++ objects through the kernel, which reports a bad address."""

import re
import struct

from gpuleak import _heap

WORD = 8
AFTER_HEADER = 16  # In a Python object.
ADDRESSES = range(1 << 16, 1 << 47)
_LONGEST_NAME = 64
_MOST_BASES = 8
_MANGLED = re.compile(rb"\*?[\dNSZ]\w{4,}")
# By the class of a type_info, where it has that of its first base.
_FIRST_BASE = {
    b"N10__cxxabiv120__si_class_type_infoE": 2 * WORD,
    b"N10__cxxabiv121__vmi_class_type_infoE": 3 * WORD,
}


def word_at(address: int) -> int:
    return int.from_bytes(_heap.peek(address, WORD), "little") if address > 0 else 0


def words_at(address: int, size: int) -> tuple[int, ...]:
    data = _heap.peek(address, size)
    return struct.unpack_from(f"{len(data) // WORD}Q", data)


def _name_in(info: int) -> bytes:
    name = _MANGLED.match(_heap.peek(word_at(info + WORD), _LONGEST_NAME))
    return name[0] if name else b""


class Classes:
    """Mangled names, from the type_info that precedes each table of virtual functions."""

    def __init__(self) -> None:
        self._lines: dict[int, tuple[bytes, ...]] = {}

    def line_of(self, address: int) -> tuple[bytes, ...]:
        """The object's class, its first base, and so on. Empty if it has no such table."""
        table = word_at(address)
        if table not in self._lines:
            names: list[bytes] = []
            info = word_at(table - WORD)
            while len(names) < _MOST_BASES and (name := _name_in(info)):
                names.append(name)
                offset = _FIRST_BASE.get(_name_in(word_at(word_at(info) - WORD)))
                info = word_at(info + offset) if offset else 0
            self._lines[table] = tuple(names)
        return self._lines[table]

    def name_of(self, address: int) -> bytes:
        return next(iter(self.line_of(address)), b"")
