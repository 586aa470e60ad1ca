"""Has a function's own bytecode report its calls, on Python 3.10 and 3.11.

The function begins with `+MARK`, and keeps the result under all else on its stack. In this process
that is a token, and bridge/marks.c tells us when it is made and dropped. Anywhere else it is just a
number, so marked code can be pickled, marshalled and compiled like any other.
"""

import dis
import itertools
import sys
from collections.abc import Iterator
from types import CodeType

MARK = complex(0x6770756C, 0x65616B)

_OLD = sys.version_info < (3, 11)
_OP = dis.opmap
_UNIT = 2  # Bytes in an instruction, which jumps and tables count by.


def _load_mark(index: int) -> bytes:
    return _encode(_OP["LOAD_CONST"], index) + _encode(_OP["UNARY_POSITIVE"], 0)


def _encode(opcode: int, argument: int, units: int = 0) -> bytes:
    *high, low = argument.to_bytes(max(units, 1, (argument.bit_length() + 7) // 8), "big")
    return bytes([*itertools.chain(*((dis.EXTENDED_ARG, part) for part in high)), opcode, low])


def _instructions(code: CodeType) -> Iterator[tuple[int, dis.Instruction]]:
    """Each with the offset of its first byte, which is that of its prefixes."""
    start = None
    for instruction in dis.get_instructions(code):
        start = instruction.offset if start is None else start
        if instruction.opcode != dis.EXTENDED_ARG:
            yield start, instruction
            start = None


def _varint(value: int) -> Iterator[int]:
    while value >= 64:
        yield 64 | value & 63
        value >>= 6
    yield value


def _location_table(code: CodeType, origins: list[int]) -> bytes:
    """As in CPython's Objects/locations.md, or lnotab_notes.txt for 3.10."""
    table: list[int] = []
    last = code.co_firstlineno
    if _OLD:
        lines = [line for start, end, line in code.co_lines() for _ in range(start, end, _UNIT)]
        for line in (lines[origin] for origin in origins):
            while line is not None and abs(line - last) > 127:
                step = 127 if line > last else -127
                table += (0, step & 255)
                last += step
            table += (_UNIT, 128 if line is None else (line - last) & 255)
            last = last if line is None else line
        return bytes(table)
    positions = list(code.co_positions())
    for line, end_line, *columns in (positions[origin] for origin in origins):
        if line is None:
            table.append(128 | 15 << 3)
            continue
        change = (line - last) << 1 if line >= last else (last - line) << 1 | 1
        fields = [change, (end_line or line) - line, *(0 if c is None else c + 1 for c in columns)]
        table += (128 | 14 << 3, *itertools.chain(*map(_varint, fields)))
        last = line
    return bytes(table)


def _exception_table(code: CodeType, moved: dict[int, int]) -> bytes:
    """As in Objects/exception_handling_notes.txt. Each handler leaves the token on the stack."""
    table: list[int] = []
    for entry in dis.Bytecode(code).exception_entries:  # type: ignore[attr-defined]
        start, end, target = (moved[at] for at in (entry.start, entry.end, entry.target))
        first = len(table)
        for field in (start, end - start, target, (entry.depth + 1) << 1 | entry.lasti):
            *high, low = (part & 63 for part in reversed([*_varint(field)]))
            table += (*(part | 64 for part in high), low)
        table[first] |= 128
    return bytes(table)


def add_mark(code: CodeType) -> CodeType:
    starts, instructions = zip(*_instructions(code), strict=True)
    names = [instruction.opname for instruction in instructions]
    body = int(names[0] == "GEN_START") if _OLD else names.index("RESUME") + 1
    first = instructions[body].argval
    if type(first) is complex and first == MARK and names[body + 1] == "UNARY_POSITIVE":
        return code
    ends = [*starts[1:], len(code.co_code)]
    drop_token = _encode(_OP["ROT_TWO" if _OLD else "SWAP"], 2) + _encode(_OP["POP_TOP"], 0)
    prologue = _load_mark(len(code.co_consts))
    jumps = {*dis.hasjrel, *dis.hasjabs}

    # A jump that needs a prefix moves what follows, which may lengthen other jumps.
    pieces = [code.co_code[start:end] for start, end in zip(starts, ends, strict=True)]
    pieces = [drop_token * (n == "RETURN_VALUE") + p for n, p in zip(names, pieces, strict=True)]
    settled = False
    while not settled:
        sizes = (len(piece) // _UNIT for piece in pieces)
        at = [
            unit + len(prologue) // _UNIT * (index >= body)
            for index, unit in enumerate(itertools.accumulate(sizes, initial=0))
        ]
        moved = dict(zip([*starts, ends[-1]], at, strict=True))
        settled = True
        for index, jump in enumerate(instructions):
            if jump.opcode in jumps:  # None has a cache in these releases.
                units = len(pieces[index]) // _UNIT
                origin = 0 if jump.opcode in dis.hasjabs else at[index] + units
                pieces[index] = _encode(jump.opcode, abs(moved[jump.argval] - origin), units)
                settled &= len(pieces[index]) == units * _UNIT

    origins = [start // _UNIT for start in starts]
    pieces.insert(body, prologue)
    origins.insert(body, origins[body])
    origins = [o for o, piece in zip(origins, pieces, strict=True) for _ in piece[::_UNIT]]
    tables = {"co_linetable": _location_table(code, origins)}
    if not _OLD:
        tables["co_exceptiontable"] = _exception_table(code, moved)
    return code.replace(
        co_code=b"".join(pieces),
        co_consts=(*code.co_consts, MARK),
        co_stacksize=code.co_stacksize + 1,
        **tables,  # type: ignore[arg-type]
    )
