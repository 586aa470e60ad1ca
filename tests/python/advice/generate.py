"""Small leaking programs, from a seed: kind of leak, container, scope, wording and file format.
Half of them also have one of `traps`.

Each calls trial() four times and prints its results. The storing line ends in MARK.
"""

import random
import textwrap
from typing import NamedTuple

from python.advice import traps

MARK = "# here"
HEAD = '''"""Größe: a generated program."""
import collections, dataclasses, sys, types
import __main__, numpy, torch

torch.manual_seed(0)
weight = torch.randn(1024, requires_grad=True)
Pair = collections.namedtuple("Pair", "step value")

@dataclasses.dataclass
class Row:
    step: int
    value: object

class Meter:
    def __init__(self):
        self.sum = 0
    def update(self, value, count=1):
        self.sum += value * count METER
'''


class Generated(NamedTuple):
    name: str
    kind: str
    verdict: str
    files: dict  # Bytes by path. The first is the script.
    way: str  # In which it reaches its trap, or a harmless helper.


class Container(NamedTuple):
    start: str
    ways: tuple  # Of storing V in C.
    values: str = "list(C)"


# What trial() makes, with 2 MiB behind it.
VALUES = {
    "graph": "(torch.randn(512, 1024) * weight).mean()",
    "view": "torch.randn(512, 1024)[i, :4]",
    "view with a graph": "(torch.randn(512, 1024) * weight)[i, :4]",
}
APPENDS = ("C.append(V)", "C.insert(0, V)", "C.extend([V])", "C += [V]", "C = C + [V]")
APPENDS += ("C.append(\n    V,\n)", "C = [*C, V]", "C.append(V if i >= 0 else 0)")
APPENDS += ("print(i); C.append(V)", "C.extend(V for _ in range(1))")
CONTAINERS = {
    "list": Container("[]", APPENDS),
    "deque": Container("collections.deque()", ("C.append(V)", "C.appendleft(V)")),
    "tuple": Container("()", ("C += (V,)",)),
    "dict": Container(
        "{}",
        ("C[i] = V", 'C[f"é {i}"] = V', "C.update({i: V})", "C.setdefault(i, V)"),
        "list(C.values())",
    ),
    "dict of lists": Container(
        "collections.defaultdict(list)",
        ('C["loss"].append(V)', 'C.setdefault("loss", []).append(V)', 'C["loss"] += [V]'),
        'C["loss"]',
    ),
    "namespace": Container("types.SimpleNamespace(seen=[])", ("C.seen.append(V)",), "C.seen"),
    "dicts": Container(
        "[]",
        (
            'C.append({"step": i, "value": V})',
            "C.append(dict(step=i, value=V))",
            'C.append({\n    "step": i,\n    "value": V,\n})',
            'row = {"step": i, "value": V}\nC.append(row)',
        ),
        '[row["value"] for row in C]',
    ),
    "tuples": Container("[]", ("C.append((i, V))", "C.append([i, V])"), "[v for _, v in C]"),
    "records": Container(
        "[]",
        ("C.append(Row(i, V))", "C.append(Row(step=i, value=V))", "C.append(Pair(i, V))"),
        "[row.value for row in C]",
    ),
}
SUMS = {
    "sum": Container("0", ("C += V", "C = C + V", "C += V * 2", "C = 0.9 * C + V"), "[C]"),
    "sum in a dict": Container('{"loss": 0.0}', ('C["loss"] += V',), '[C["loss"]]'),
    "meter": Container("Meter()", ("C.update(V)", "C.update(V, 2)"), "[C.sum]"),
}

# Each is the container's name in the storing statement, and a program with places to fill.
SCOPES = {
    "module": (
        "kept",
        """
        def trial(i):
            return MAKE
        kept = START
        for i in range(4):
            value = trial(i)
            STORE
        SHOW
        """,
    ),
    "main": (
        "kept",
        """
        def trial(i):
            return MAKE
        def main():
            kept = START
            for i in range(4):
                value = trial(i)
                STORE
            SHOW
        main()
        """,
    ),
    "global": (
        "kept",
        """
        kept = START
        def trial(i):
            global kept
            value = MAKE
            STORE
        for i in range(4):
            trial(i)
        SHOW
        """,
    ),
    "method": (
        "self.kept",
        """
        class Job:
            def __init__(self):
                self.kept = START
            def trial(self, i):
                value = MAKE
                STORE
            def show(self):
                SHOW
        job = Job()
        for i in range(4):
            job.trial(i)
        job.show()
        """,
    ),
    "closure": (
        "kept",
        """
        def main():
            kept = START
            def trial(i):
                nonlocal kept
                value = MAKE
                STORE
            for i in range(4):
                trial(i)
            SHOW
        main()
        """,
    ),
    "helper": (
        "kept",
        """
        def note(into, i, value):
            INTO
        kept = START
        def trial(i):
            note(kept, i, MAKE)
        for i in range(4):
            trial(i)
        SHOW
        """,
    ),
    "another file": (
        "kept",
        """
        from OTHER import note
        kept = START
        def trial(i):
            note(kept, i, MAKE)
        for i in range(4):
            trial(i)
        SHOW
        """,
    ),
}

MODEL = "torch.nn.Linear(1024, 512)"
LATE = (
    f"""
    def trial(i):
        return {MODEL}
    for i in range(4):
        model = trial(i) {MARK}
        print(model.weight.sum().item())
    print(model)
    """,
    f"""
    def trial(i):
        return {MODEL}, i
    def main():
        for i in range(4):
            print("run", i)
            model, score = trial( {MARK}
                i
            )
            parameters = list(model.parameters())
            print(parameters[0].sum().item(), score)
    main()
    """,
    f"""
    class Job:
        def trial(self, i):
            "One run."
            self.model = {MODEL} {MARK}
            print(self.model.weight.sum().item())
    job = Job()
    for i in range(4):
        job.trial(i)
    print(job.model)
    """,
    f"""
    def trial(i):
        return {MODEL}
    def show():
        print(model.weight.sum().item())
    i = 0
    while i < 4:
        model = trial(i) {MARK}
        show()
        i += 1
    """,
    f"""
    def trial(i):
        return {MODEL}
    for count in (2, 2, 0):
        for i in range(count):
            model = trial(i) {MARK}
    print(model)
    """,
)
# The old value is still read, so these must get no edit that drops it first.
READ_FIRST = f"""
    def trial(i):
        return {MODEL}
    model = None
    for i in range(4):
        REACH
        model = trial(i) {MARK}
    """
HANDED_ON = f"""
    def trial(i, earlier):
        print(earlier and earlier.weight.sum().item())
        return {MODEL}
    model = None
    for i in range(4):
        model = trial(i, model) {MARK}
    """
LINKS = (
    "self.model.owner = self",
    "self.callbacks = [self.score]",
    "self.first = types.SimpleNamespace(job=self); self.second = [self]",
    "self.later = lambda: self",
)
CYCLE = f"""
    class Job:
        def __init__(self):
            self.model = {MODEL}
            LINK
        def score(self):
            return self.model.weight.sum().item()
    def trial(i):
        return Job().score()
    DRIVER
    """
DRIVERS = (
    "for i in range(4):\n    print(trial(i))",
    "def main():\n    for i in range(4):\n        print(trial(i))\nmain()",
    "print([trial(i) for i in range(4)])",
    "print(list(map(trial, range(4))))",
    "def trial(i):\n    return Job()\n"
    "for i in range(4):\n    job = trial(i)\n    print(job.score())",
)


def fill(template, **places):
    """Keeps the indentation of a place for all the lines that go there."""
    lines = []
    for line in textwrap.dedent(template).strip("\n").split("\n"):
        for place, text in places.items():
            indent = line[: len(line) - len(line.lstrip())]
            line = line.replace(place, text.replace("\n", "\n" + indent))
        lines.append(line)
    return "\n".join(lines) + "\n"


def _statement(way, name, value):
    lines = way.replace("C", name).replace("V", value).split("\n")
    lines[1 if way.startswith("row") else 0] += "" if "update(V" in way else f" {MARK}"
    return "\n".join(lines)


class Reach(NamedTuple):
    """A way of traps.py, with its places filled."""

    title: str = ""
    setup: str = ""
    call: str = "pass"
    files: tuple = ()


def _reach(choose, name, ways, body, argument, may_sleep=False):
    """One that sleeps is never come to, as in a job that fails first. Only the source shows it."""
    title = choose(list(ways))
    way = ways[title]
    call = way.call.replace("X", argument).replace("NAME", name)
    if may_sleep and way.is_visible and choose([True, False]):
        title, call = f"{title}, asleep", f"if sys.argv[1:]:\n    {call}"
    files = [(path.replace("NAME", name), fill(text, BODY=body)) for path, text in way.files]
    return Reach(title, fill(way.setup, NAME=name, BODY=body), call, tuple(files))


def _kept_tensors(choose, kind, name):
    made = VALUES.get(kind, VALUES["view" if kind == "written" else "graph"])
    container = choose([*CONTAINERS.values(), *(SUMS.values() if made is VALUES["graph"] else ())])
    scope = choose(["global", "method", "closure"] if kind == "written" else list(SCOPES))
    called, template = SCOPES[scope]
    way = choose(container.ways)
    in_helper = "note" in template
    uses_head = "Row" in way or "Pair" in way or "Meter" in container.start
    if (in_helper and way.startswith(("C =", "C +="))) or (scope == "another file" and uses_head):
        return _kept_tensors(choose, kind, name)
    value = choose(["value", "value", "value.cpu()", "value.float()"])
    values = container.values.replace("C", called)
    show = f"print([value.tolist() for value in {values}])"
    reach, after = Reach(), ""
    if kind == "differentiated":
        reach = _reach(choose, name, traps.WAYS, choose(traps.LEARNS), values, may_sleep=True)
        show = f"{reach.call}\nprint(weight.grad is None or weight.grad.sum().item())"
    elif kind == "written":
        write = choose(traps.WRITES + traps.UNCOUNTED_WRITES)
        ways = {t: w for t, w in traps.WAYS.items() if w.is_visible or write in traps.WRITES}
        reach = _reach(choose, name, ways, write, "whole", may_sleep=True)
        template = template.replace("value = MAKE", "BASE")
        after = f"\n{reach.call}"
    elif kind == "of another type":
        made, value = choose(traps.OTHER_TYPES).replace("TENSOR", made), "value"
        show = f"print([round(float(value), 4) for value in {values}])"
    elif choose([True, False]):
        reach = _reach(choose, name, traps.FOLLOWED, "print([v.tolist() for v in x])", values)
        show = reach.call
    # With a training in the program, no_grad() cannot stand in for a proof.
    training = choose(["", "weight.square().sum().backward()\nweight.grad = None\n"])
    into, store = _statement(way, "into", value), _statement(way, called, value) + after
    places = {"MAKE": made, "START": container.start, "SHOW": show, "OTHER": f"{name}_notes"}
    places["BASE"] = "whole = torch.randn(512, 1024)\nvalue = whole[i, :4]"
    body = reach.setup + training + fill(template, STORE=store, INTO=into, **places)
    files = {f"{name}.py": HEAD.replace("METER", MARK if "Meter" in container.start else "") + body}
    if scope == "another file":
        files[f"{name}_notes.py"] = fill("def note(into, i, value):\n    INTO", INTO=into)
    return files | dict(reach.files), reach.title


def _whole_program(choose, kind, name):
    reach = Reach()
    if kind == "read first":
        reach = _reach(choose, name, traps.WAYS, traps.READS_MODEL, "0")
    bodies = {
        "late": LATE,
        "cycle": [fill(CYCLE, LINK=choose(LINKS), DRIVER=choose(DRIVERS))],
        "read first": [*[fill(READ_FIRST, REACH=reach.call)] * 9, HANDED_ON],
        "read after a failure": traps.RESUMED,
        "needs grad mode": traps.NEEDS_GRAD_MODE,
    }
    text = HEAD.replace("METER", "") + reach.setup + fill(choose(bodies[kind]), MARK=MARK)
    return {f"{name}.py": text, **dict(reach.files)}, reach.title


def _encoded(text, style):
    if style == "tabs":
        text = text.replace("    ", "\t")
    if style == "CRLF":
        text = text.replace("\n", "\r\n")
    if style == "no last newline":
        text = text.rstrip("\n")
    if style == "latin-1":
        return ("# coding: latin-1\n" + text.replace(MARK, f"# déjà {MARK}")).encode("latin-1")
    return text.encode("utf-8-sig" if style == "BOM" else "utf-8")


WITHOUT_TRAP = ["graph"] * 5 + ["view"] * 2 + ["view with a graph", "late", "cycle"]
# Of the traps, only a value of another type leaves room for an edit.
FORBIDDEN = ["differentiated"] * 3 + ["written"] * 2
FORBIDDEN += ["read first", "read after a failure", "needs grad mode"]
KINDS = WITHOUT_TRAP + FORBIDDEN + ["of another type"] * 2
VERDICTS = {"late": "late", "cycle": "cycle", "read first": "late", "read after a failure": "late"}


def generate(seed):
    choose, name = random.Random(seed).choice, f"program_{seed}"
    kind = KINDS[seed % len(KINDS)]
    is_whole = kind in VERDICTS or kind == "needs grad mode"
    texts, way = (_whole_program if is_whole else _kept_tensors)(choose, kind, name)
    style = choose(["plain", "plain", "tabs", "CRLF", "no last newline", "latin-1", "BOM"])
    files = {path: _encoded(text, style) for path, text in texts.items()}
    return Generated(name, kind, VERDICTS.get(kind, "leak"), files, way)
