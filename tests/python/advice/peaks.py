"""Seeded training scripts with something spare at their peak, and traps for the obvious edit.

As a script, it runs that many before and after their edits, and prints what came of each as JSON.
The peak is at the line that ends in `#@`.
"""

import contextlib
import io
import json
import random
import re
import sys
import textwrap
import types
from pathlib import Path

HEAD = """import contextlib, copy, sys, torch
from torch import nn
torch.manual_seed(0)
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList([nn.Linear(4, 4) for _ in range(2)])
    def forward(self, x):
        for block in self.blocks:
            x = block(x).tanh()
        return x
class Keeps(Net):
    def forward(self, x):
        self.last = super().forward(x)
        return self.last
class Asks(Net):
    def forward(self, x):
        return super().forward(x) + torch.is_grad_enabled()
def batches(count):
    return [torch.randn(2, 4) for _ in range(count)]
"""
# Words in capitals are places that a variant or a trap may fill.
SCRIPT = """
model = MODEL
optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
SETUP
for epoch in range(2):
    for step, rows in enumerate(batches(COUNT)):
        TOP
        FORWARD
        MIDDLE
        ZERO
        BACKWARD
        optimizer.step()
    EPOCH
END
print([each.sum().item() for each in model.parameters()])
"""
LOSS = "\nloss = out.square().mean()"
DEFAULTS = {
    "MODEL": "Net()",
    "COUNT": "3",
    "FORWARD": "out = model(rows)" + LOSS,
    "ZERO": "optimizer.zero_grad()",
    "BACKWARD": "loss.backward()",
}
LOAD = """buffer = io.BytesIO()
torch.save({"model": model.state_dict(), "epoch": 3}, buffer)
buffer.seek(0)
"""
RESUME = 'saved = torch.load(buffer)\nmodel.load_state_dict(saved["model"])'
TEACH = "out = model(rows)\nloss = (out - goal).square().mean()"
SHOW = "print(X.sum().item())"
READS = [
    {"END": SHOW},
    {"TOP": "if step:\n    " + SHOW},
    {"SETUP": "def show():\n    " + SHOW, "END": "show()"},
    {"SETUP": "def show():\n    " + SHOW + "\nlater = [show]", "END": "later[0]()"},
    {"SETUP": "show = lambda: " + SHOW, "END": "show()"},
    {"SETUP": "lazy = (X.sum().item() for _ in range(1))", "END": "print(*lazy)"},
    {"SETUP": "def each():\n    yield X.sum().item()\nlazy = each()", "END": "print(*lazy)"},
    {"END": "print([X.sum().item() for _ in range(2)])"},
    {"END": 'print(f"{X.sum():.3f}")'},
    {"END": "print(eval('V') is None)"},
    {"END": "print(locals()['V'] is None)"},
    {"END": "def show(value=X):\n    print(value.sum().item())\nshow()"},
    {"END": "class Shown:\n    value = X\nprint(Shown.value.sum().item())"},
    {"END": "try:\n    1 / 0\nexcept ZeroDivisionError:\n    " + SHOW},
    {"END": "with contextlib.suppress(ZeroDivisionError):\n    V = 1 / 0\n" + SHOW},
    {"END": "for V in []:\n    pass\n" + SHOW},
    {"END": "print(0 and (V := 1))\n" + SHOW},
    {"END": "del V"},
    {"END": "print(sys._getframe().f_locals['V'] is None)"},
    {"SETUP": "table = globals()", "END": "print(type(table.get('V')))"},
    {"END": "print(type(getattr(sys.modules[__name__], 'V', None)))"},
    {"END": "import __main__\nprint(type(vars(__main__).get('V')))"},
]
# The variable, what a trap reads of it, what all of the kind have, its variants, and its traps.
KINDS = {
    "output": (
        "out",
        "out",
        {"BACKWARD": "loss.backward()  #@"},
        [
            {},
            {"FORWARD": "out, _ = model(rows), rows + 1" + LOSS},
            {"FORWARD": "with contextlib.nullcontext():\n    out = model(rows)\n    " + LOSS[1:]},
            {"MIDDLE": "if step == 1:\n    " + SHOW},
            {"MIDDLE": "if step == 0:\n    pass\nelif step == 1:\n    " + SHOW},
            {"SETUP": "def show():\n    " + SHOW, "MIDDLE": "show()"},
            {"EPOCH": "for rows in batches(2):\n    out = model(rows)\n    " + SHOW},
            {"FORWARD": "out = model(rows); loss = out.sum()  # Both."},
        ],
        READS,
    ),
    "checkpoint": (
        "saved",
        "saved['model']['blocks.0.bias']",
        {"SETUP": LOAD + RESUME, "BACKWARD": "loss.backward()  #@"},
        [
            {},
            {"END": "print(saved['epoch'])"},
            {"SETUP": "if len(sys.argv):\n    print(saved.get('epoch'))"},
            {"EPOCH": "if saved is not None and 'epoch' in saved:\n    print(saved['epoch'])"},
        ],
        [*READS, {"END": "print(len(saved))"}, {"SETUP": "same = saved", "END": "print(*same)"}],
    ),
    "batch": (
        "out",
        "out",
        {"EPOCH": "print(model(torch.ones(9, 4)).sum().item())  #@"},
        [{}, {"TOP": "if step == 1:\n    continue"}, {"MIDDLE": "if step == 2:\n    break"}],
        READS,
    ),
    "gradients": (
        "",
        "model.blocks[0].bias.grad",
        {"FORWARD": "out = model(rows)  #@" + LOSS},
        [{}, {"ZERO": "model.zero_grad(set_to_none=True)"}, {"MIDDLE": "print(loss.item())"}],
        [
            {"MIDDLE": "if step:\n    " + SHOW},
            {"SETUP": "def show():\n    print(X)", "MIDDLE": "show()"},
            {"SETUP": "model.register_forward_hook(lambda *_: print(X))"},
            {"ZERO": "if step % 2 == 0:\n    optimizer.zero_grad()"},
            {"MIDDLE": "optimizer.step()\nloss = model(rows).sum()"},
            {"MIDDLE": "if step == 2:\n    break", "END": SHOW},
            {"MIDDLE": "print(torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0))"},
            {"MIDDLE": "print(getattr(model.blocks[0].bias, 'grad'))"},
            {"ZERO": "optimizer.zero_grad(False)\nif step:\n    loss = model.blocks[0].bias.sum()"},
        ],
    ),
    "teacher": (
        "",
        "",
        {
            "SETUP": "teacher = TEACHER",
            "TOP": "goal = teacher(rows).detach()  #@",
            "FORWARD": TEACH,
        },
        [
            {"TEACHER": "Net().eval()"},
            {"TEACHER": "copy.deepcopy(model)"},
            {"TEACHER": "nn.Sequential(*(p for _ in 'ab' for p in (nn.Linear(4, 4), nn.Tanh())))"},
            {"TEACHER": "Net()", "TOP": "goal = model(rows) * teacher(rows).detach()  #@"},
        ],
        [
            {"TEACHER": "Asks()"},
            {"TEACHER": "nn.Sequential(Net())\nteacher.append(Asks())"},
            {"TEACHER": "Keeps()", "MIDDLE": "loss = loss + teacher.last.sum()", "END": "print(1)"},
            {"TEACHER": "Net()\nteacher.register_forward_hook(lambda *a: print(a[2].is_leaf))"},
            {"TOP": "goal = model(rows) * 2  #@"},
            {
                "TOP": "with torch.autocast('cpu'):\n    goal = model(rows).detach()  #@\n"
                "    goal = goal + model(rows).float() * 2"
            },
        ],
    ),
    "validation": (
        "",
        "",
        {"EPOCH": "total = 0\nfor rows in batches(2):\n    CHECK"},
        [
            {"CHECK": "total += model(rows).square().mean()  #@", "END": "print(float(total))"},
            {"CHECK": "out = model(rows)  #@\nloss = out.mean()\nprint(loss.item())"},
            {"CHECK": "print(model(rows).argmax(1))  #@"},
        ],
        [
            {
                "CHECK": "total += model(rows).mean()  #@",
                "END": "total.backward()\noptimizer.step()",
            },
            {"CHECK": "out = model(rows)  #@\nprint(out.requires_grad)"},
            {"CHECK": "out = model(rows)[0]  #@\nout += model.blocks[0].bias"},
            {"CHECK": "out = model(rows)  #@", "END": "out.sum().backward()"},
        ],
    ),
}
ADDED = ("SETUP", "END")  # The other places are replaced.


def fill(text, parts):
    def put(match):
        indent = match[1] or ""
        return indent + fill(parts.get(match[2], ""), parts).replace("\n", "\n" + indent)

    return re.sub(r"(?m)(^ +)?\b([A-Z]{3,}(?<!SGD))\b", put, text)


def maze(chance, depth=3, in_loop=False):
    """Statements of any kind around one variable. They may fail, and must then fail alike."""
    simple = ["out = torch.ones(next(ticks))"] * 3 + ["print(len(out))", "print('peak')  #?"] * 2
    simple += ["del out", "1 / (next(ticks) % 3)", *["break", "continue"] * in_loop]
    heads = [
        ["if next(ticks) % 2:"],
        ["if next(ticks) % 3 == 0:", "elif next(ticks) % 2:", "else:"],
        ["for _ in range(next(ticks) % 3):", "else:"],
        ["for out in batches(next(ticks) % 3):"],
        ["while next(ticks) % 4:"],
        ["with contextlib.suppress(Exception):"],
        ["try:", "except Exception:", "else:"],
        ["try:", "finally:"],
    ]
    lines = []
    for _ in range(chance.randint(1, 3)):
        if not depth or chance.random() < 0.6:
            lines.append(chance.choice(simple))
            continue
        for head in chance.choice(heads):
            is_loop = in_loop or head.startswith(("for", "while"))
            lines += [head, textwrap.indent(maze(chance, depth - 1, is_loop), "    ")]
    return "\n".join(lines)


def generate(seed):
    """Its kind, whether it has a trap, the variable to ask about, and its text."""
    chance = random.Random(seed)
    kind = [*KINDS, "maze"][seed % (len(KINDS) + 1)]
    if kind == "maze":
        name, trap = "out", True
        body = f"out = torch.ones(1)\n{maze(chance)}\nprint('peak')  #?\n{maze(chance)}"
        at = chance.choice([match.start() for match in re.finditer(r"#\?", body)])
        body = f"ticks = iter(range({seed}, {seed + 300}))\n{body[:at]}#@{body[at + 2 :]}"
    else:
        name, read, common, variants, traps = KINDS[kind]
        trap = seed // (len(KINDS) + 1) % 2 and chance.choice(traps)
        parts = DEFAULTS | common
        for key, text in (*chance.choice(variants).items(), *(trap or {}).items()):
            parts[key] = f"{parts.get(key, '')}\n{text}" if key in ADDED else text
        body = re.sub(r"\bV\b", name, re.sub(r"\bX\b", read, fill(SCRIPT, parts)))
    if chance.random() < 0.5:
        body = f"def main():\n{textwrap.indent(body, '    ')}\nmain()"
    text = f"import io\n{HEAD}{body}\n"
    return kind, bool(trap), name, text.replace("    ", "\t") if chance.random() < 0.2 else text


def run(path, text, at_peak):
    """What it prints. `at_peak` is given the frame each time that it comes to the marked line."""
    marked = text[: text.index("#@")].count("\n") + 1

    def trace(frame, event, _):
        if frame.f_code.co_filename != str(path):
            return None
        if event == "line" and frame.f_lineno == marked and frame.f_code.co_name != "<lambda>":
            at_peak(frame)
        return trace

    module = sys.modules["__main__"] = sys.modules["__mp_main__"] = types.ModuleType("__main__")
    module.__file__ = str(path)
    code = compile(text, str(path), "exec")
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        sys.settrace(trace)
        try:
            exec(code, vars(module))
        except Exception as error:
            print("failed:", type(error).__name__)
        sys.settrace(None)
    return printed.getvalue()


def try_one(folder, seed):
    import torch

    from gpuleak._holders.advice import Program, peak
    from gpuleak._holders.advice.case import Form, Shape

    kind, has_trap, name, text = generate(seed)
    path = Path(folder, f"train_{seed}.py")
    path.write_text(text)
    before = run(path, text, lambda frame: None)

    line = text[: text.index("#@")].count("\n") + 1
    first = text[: text.find("def main")].count("\n") + 1 if "def main" in text else 0
    entries = (("model", Shape(Form.OPAQUE)), ("epoch", Shape(Form.PLAIN)))
    shape = Shape(Form.DICT, parts=entries) if kind == "checkpoint" else Shape(Form.TENSOR)
    held = [peak.Held(each, shape, True) for each in (name, "rows", "loss", "goal", "_") if each]
    program, frames = Program(), [peak.Frame(str(path), first, line, tuple(held))]
    variables, gradients = peak.unread(program, frames), peak.late_zero_grad(program, frames)
    is_graph = kind in ("teacher", "validation")
    graphs = [item for item in [is_graph and peak.graph_off(program, [(str(path), line)])] if item]
    own = graphs if is_graph else [i for i in variables if i.name == name] if name else gradients
    items = list(dict.fromkeys([*own, *variables, *gradients]))
    lines = text.split("\n")
    given = peak.together(items)
    for edit in (edit for edits in given for edit in edits):
        lines[edit.line - 1] = edit.after
    is_edited = bool(own and given[0] and line in own[0].gone.numbers)

    kept = []

    def look(frame):
        """Whether what was promised to be gone is there."""
        value = frame.f_locals.get(name)
        if is_graph:
            kept.append(torch.is_grad_enabled() and "lambda" not in lines[line - 1])
        elif not name:
            kept.extend(p.grad is not None for p in frame.f_locals["model"].parameters())
        else:
            kept.append(own[0].key in value if own[0].key else value is not None)

    after = run(path, "\n".join(lines), look if is_edited else lambda frame: None)
    path.with_suffix(".edited").write_text("\n".join(lines))
    return {
        "path": str(path),
        "kind": kind,
        "has_trap": has_trap,
        "is_edited": is_edited,
        "fails": "failed:" in before and kind != "maze",
        "changes": before != after,
        # An error may skip the edit.
        "is_kept": any(kept) and kind != "maze",
    }


if __name__ == "__main__":
    itself = sys.modules["__main__"]  # Each program takes its place.
    print(json.dumps([try_one(sys.argv[1], seed) for seed in range(int(sys.argv[2]))]))
