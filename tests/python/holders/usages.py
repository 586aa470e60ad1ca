"""Small programs, by what they do with the collection `x`. `new()` makes a tensor."""

import textwrap

# Each follows `x = []` and a loop that appends to it.
AFTER_A_LIST = {
    "never": [
        "pass",
        "print(len(x), bool(x), 3 in x if not x else None, x is None, x == [])",
        "if x and len(x) > 2: print(x[0].shape)",
        "for i in range(3): x.append(new()); print(x[-1].sum(), sum(x[:3]))",
        "for i in range(3):\n    for j in range(2): x.append(new())\n    x[-1].sum()",
        "def add(): x.append(new())\ndef last(): x[-1].sum()\nfor i in range(3): add(); last()",
        "def on_step(): x.append(new()); x[-1].sum()",
        "x.pop(); del x[0]; x.clear()",
        "x += [new()]; x.extend([new()]); x[0] = new()",
        "x = x + [new()]",
        "x = [*x, new()]",
        "x = x[-100:]",
        "other = x; other.append(new())",
        "def log(store, value): store.append(value)\nlog(x, new()); log(value=new(), store=x)",
        "def size(of): return len(of)\nprint(size(x))",
        "print([x for x in range(3)])",
        "def other():\n    x = [1]\n    return sum(x)",
        "table = {'kept': x, 'sizes': [1]}; print(sum(table['sizes']))",
        "keep = x.append; keep(new())",
        "for each in x: print(each.shape, len(each))",
        "print(sum(each.numel() * each.element_size() for each in x))",
        "for each in x: del each",
        "count = 2\nfor i in range(3): x.append(new()); sum(x[-count:])",
    ],
    "all": [
        "torch.cat(x)",
        "print(torch.stack(x).shape)",
        "for each in x: print(each.shape, each.sum())",
        "x = torch.stack(x); x[:, 0].sum()",
        "for at, name in enumerate('abc'): x[at].sum()",
        "print([each.sum() for each in x])",
        "first, *rest = x",
        "print(*x)",
        "print(sum(x[1:]))",
        "other = x; print(sum(other))",
        "if x:\n    other = x\nelse:\n    other = []\nprint(sum(other))",
        "import io; torch.save({'outputs': x}, io.BytesIO())",
        "for i in range(len(x)): x[i].sum()",
        "print([x[2 * i : 2 * i + 2] for i in range(3)])",
        "def mean(values): return sum(values) / len(values)\nmean(x)",
        "table = {}; table['kept'] = x; torch.cat(table['kept'])",
        "lists = []; lists.append(x)\nfor each in lists: torch.cat(each)",
        "while x: x.pop().sum()",
        "torch.utils.data.ConcatDataset(datasets=x)",
    ],
    "items": [
        "x[0].sum()",
        "if x and len(x) > 2: print(x[-1].sum(), x[0].shape)",
        "print(torch.stack(x[-5:]).mean(), sum(x[:3]))",
        "for each in x[:20]: each.sum()",
        "def first(values): return values[0]\nfor _ in range(3): first(x).sum()",
        "def get(at): return x[at]\nget(1)",
        "import random; print(random.choice(x).sum())",
        "count = 2; sum(x[-count:])",
        "for i in range(3): x.append(new()); x[i].sum()",
        "class Rows:\n    def __init__(self, rows): self.rows = rows\n"
        "    def __getitem__(self, at): return self.rows[at]\nRows(x)",
    ],
    "unknown": [
        "eval('len(x)')",
        "import copy; x = copy.copy(x)",
        "def stub(values): pass\nstub(x)",
        "other = x\nother = [1]\nsum(other)",
    ],
}
FILL_A_DICT = "x = {}\nfor step in range(6):\n    x[step] = {'time': 1.0, 'state': new()}\nlook()\n"
AFTER_A_DICT = {
    "never": [
        "print(max(x), sorted(x), list(x), [key for key in x])",
        "for key in list(x):\n    if x[key]['time'] > 2: del x[key]",
        "print(sum(each['time'] for each in x.values()))",
        "for key, each in x.items(): print(key, each['time'])",
    ],
    "all": [
        "for key in x.keys(): x[key]['state'].sum()",
        "for key in sorted(x): x[key]['state'].sum()",
        "for key in (0, 1, 2, 3, 4, 5): print(x[key])",
        "for key, each in x.items(): each['state'].sum()",
        "max(x, key=lambda key: x[key]['state'].sum())",
    ],
}
FILL_A_LIST = "x = []\nfor step in range(6):\n    x.append(new())\nlook()\n"

METER = """
class Meter:
    def __init__(self): self.x = []
    def add(self, value): self.x.append(value)
{}
meter = Meter()
for step in range(6): meter.add(new())
look()
{}
"""
OPTIMIZER = """
class Averaged(torch.optim.Optimizer):
    def step(self):
        for p in self.param_groups[0]["params"]:
            history = self.state[p].setdefault("x", [])
            history.append(new())
            sum({})
optimizer = Averaged([torch.ones(1)], {{}})
for step in range(30): optimizer.step()
look()
"""

# What is read, whether it is regrown, and the program.
WHOLE = {
    "cat": ("never", True, "x = new()\nfor _ in range(3): x = torch.cat([x, new()])\nlook()"),
    "cat, sloppily": (
        "never",
        True,
        """
        x = None
        for _ in range(3):
            if x is None:
                x = new()
            else:
                x = torch.cat((x.detach(), new()), 0).cpu()
            print(x.shape, x.size(0), x[-1])
        look()
        """,
    ),
    "cat by a helper": (
        "never",
        True,
        """
        def longer(old, piece): return piece if old is None else torch.cat([old, piece])
        x = None
        for _ in range(3): x = longer(x, new())
        look()
        """,
    ),
    "cat by way of another name": (
        "never",
        True,
        """
        x = new()
        for _ in range(3):
            y = torch.cat([x, new()])
            x = y
            x[-1].sum()
        del y
        look()
        """,
    ),
    "cat, and its mean": (
        "all",
        True,
        "x = new()\nfor _ in range(3): x = torch.cat([x, new()])\nlook()\nx.mean()",
    ),
    "cat, and a column meanwhile": (
        "unknown",
        True,
        "x = new()[None]\nfor _ in range(3): x = torch.cat([x, new()[None]]); x[:, 0]\nlook()",
    ),
    "cat, and one column": (
        "all",
        True,
        "x = new()[None]\nfor _ in range(3): x = torch.cat([x, new()[None]])\nlook()\nx[:, 0]",
    ),
    "cat in a function that is called again": (
        "never",
        True,
        "x = new()\ndef trial():\n    global x\n    x = torch.cat([x, new()])\ntrial()\nlook()",
    ),
    "a total": ("never", True, "x = 0\nfor _ in range(3): x += new()\nlook()"),
    "an average": ("never", True, "x = 0\nfor _ in range(3): x = 0.9 * x + new()\nlook()"),
    "a chain": ("never", True, "x = None\nfor _ in range(6): x = (new(), x)\nlook()"),
    "a KV cache": (
        "all",
        True,
        """
        class Decoder(torch.nn.Module):
            def forward(self, token, memory):
                memory = torch.cat([memory, new()])
                return memory.mean(), memory
        model = Decoder()
        for reply in range(2):
            out, x = None, new()
            for _ in range(3): out, x = model(out, x)
        look()
        """,
    ),
    "replaced": ("all", False, "for _ in range(3):\n    x = new()\n    x.sum()\nlook()"),
    "replaced in two steps": (
        "never",
        False,
        "for _ in range(3):\n    with torch.no_grad(): x = new()\n    x = x.relu()\nlook()",
    ),
    "replaced on both branches": (
        "never",
        False,
        "for i in range(3):\n    if i: x = new()\n    else: x = -new()\n    x = x * 2\nlook()",
    ),
    "replaced by one of its size": (
        "never",
        False,
        "x = new()\nfor _ in range(3): x = torch.ones(x.shape[0] + 1)\nlook()",
    ),
    "loaded anew in each trial, and a few used": (
        "items",
        False,
        """
        for trial in range(2):
            x = []
            for _ in range(6): x.append(new())
            sum(x[:2])
        look()
        """,
    ),
    "a tuple on its way to a call": ("unknown", False, "max(((new(), new(), new()), look())[:1])"),
    "a dict": ("never", False, "x = {}\nfor i in range(6): x[f'id{i}'] = {'a': new()}\nlook()"),
    "a cache": (
        "items",
        False,
        """
        x = {}
        def serve(key):
            if key not in x: x[key] = new()
            return x[key]
        for key in range(6): serve(key)
        look()
        """,
    ),
    "lists by key": (
        "never",
        False,
        "x = {}\nfor i in range(12): x.setdefault(i // 2, []).append(new())\nlook()",
    ),
    "lists by name, of which another is read": (
        "never",
        False,
        """
        log = {"x": [], "loss": []}
        for i in range(6): log["x"].append(new()); log["loss"].append(1.0)
        look()
        print(sum(log["loss"]))
        """,
    ),
    "lists by name, all read": (
        "all",
        False,
        """
        log = {"x": []}
        for i in range(6): log["x"].append(new())
        look()
        for name, values in log.items(): torch.cat(values)
        """,
    ),
    "returned": (
        "all",
        False,
        """
        def predict():
            x = []
            for _ in range(6): x.append(new())
            look()
            return 6, x
        predict()
        """,
    ),
    "yielded": (
        "all",
        False,
        """
        def predict():
            x = []
            for _ in range(6): x.append(new())
            look()
            yield x
        list(predict())
        """,
    ),
    "filled for the caller": (
        "all",
        False,
        """
        def fill(x):
            for _ in range(6): x.append(new())
            look()
        def main():
            x = []
            fill(x)
            torch.cat(x)
        main()
        """,
    ),
    "from a getter": (
        "never",
        False,
        "x = []\ndef store(): return x\nfor _ in range(6): store().append(new())\nlook()",
    ),
    "a hook's": (
        "all",
        False,
        """
        x, model = [], torch.nn.Identity()
        model.register_forward_hook(lambda module, inputs, output: x.append(output))
        for _ in range(6): model(new())
        look()
        torch.cat(x)
        """,
    ),
    "a closure's": (
        "never",
        False,
        """
        def make():
            x = []
            def keep(value): x.append(value)
            return keep
        keep = make()
        for _ in range(6): keep(new())
        look()
        """,
    ),
    "a default argument": (
        "never",
        False,
        "def keep(value, x=[]): x.append(value)\nfor _ in range(6): keep(new())\nlook()",
    ),
    "functions that are all called": (
        "unknown",
        False,
        "x = []\nfor _ in range(6): x.append(lambda value=new(): 0)\nlook()\nfor f in x: f()",
    ),
    "an attribute": ("never", False, METER.format("", "")),
    "an attribute, read by a method": (
        "all",
        False,
        METER.format("    def mean(self): return sum(self.x)", ""),
    ),
    "an attribute, read from outside": ("all", False, METER.format("", "sum(meter.x)")),
    "an attribute, read by a helper": (
        "all",
        False,
        METER.format("", "def report(of): return sum(of.x)\nreport(meter)"),
    ),
    "an attribute, read by its name": ("all", False, METER.format("", "sum(getattr(meter, 'x'))")),
    "an attribute, and another class's": (
        "never",
        False,
        METER.format(
            "class Point:\n    x = [1]\n    def norm(self): return sum(self.x)",
            "point = Point(); sum(point.x)",
        ),
    ),
    "an attribute, and another object's": (
        "never",
        False,
        METER.format("", "other = Meter(); sum(other.x)"),
    ),
    "an attribute, and who knows whose": (
        "unknown",
        False,
        METER.format("", "def report(of): return sum(of.x)"),
    ),
    "an attribute, among vars()": ("unknown", False, METER.format("", "len(vars(meter))")),
    "an attribute of what is pickled": (
        "unknown",
        False,
        METER.format("", "import pickle; pickle.dumps(meter)"),
    ),
    "a module's attribute": (
        "never",
        False,
        "m = torch.nn.Identity(); m.x = []\nfor _ in range(6): m.x.append(new())\nlook()",
    ),
    "a registered buffer": (
        "never",
        True,
        """
        class Net(torch.nn.Module):
            def forward(self): self.register_buffer("x", torch.cat([self.x, new()]))
        net = Net(); net.register_buffer("x", new())
        net(); net()
        look()
        """,
    ),
    "cat by way of two names": (
        "never",
        True,
        """
        class Stream:
            x = None
            def push(self, piece):
                old = self.x
                longer = torch.cat([old, piece])
                self.x = longer.detach()
        stream = Stream(); stream.x = new()
        for _ in range(3): stream.push(new())
        look()
        """,
    ),
    "a module's buffer": (
        "never",
        True,
        """
        class Net(torch.nn.Module):
            def forward(self): self.x = torch.cat([self.x, new()])
        net = Net(); net.x = new()
        net(); net()
        look()
        """,
    ),
    "an optimizer's last five": ("never", False, OPTIMIZER.format("history[-5:]")),
    "an optimizer's whole history": ("all", False, OPTIMIZER.format("history")),
}

# These are looked at while they are built, so the holder has no name.
BUILT = {
    "a comprehension that is dropped": ("never", "kept = [piece(i) for i in range(6)]"),
    "a comprehension that is joined": ("all", "torch.cat([piece(i) for i in range(6)])"),
    "a comprehension that is sliced": (
        "items",
        "data = [piece(i) for i in range(6)]\ndef rows(at): return data[at : at + 2]",
    ),
    "a list() that is dropped": ("never", "kept = list(piece(i) for i in range(6))"),
    "a list() that is summed": ("all", "kept = list(map(piece, range(6)))\nsum(kept)"),
}
PIECE = "def piece(i):\n    if i == 5: look()\n    return new()\n"

SEVERAL_FILES = {
    "read in another file": (
        "all",
        {"main.py": "from store import x\nsum(x)", "store.py": FILL_A_LIST + "x"},
    ),
    "read through its module": (
        "all",
        {"main.py": "import store as s\nsum(s.x)", "store.py": FILL_A_LIST},
    ),
    "read after a star": (
        "all",
        {"main.py": "from store import *\nsum(x)", "store.py": FILL_A_LIST},
    ),
    "another module's global": (
        "never",
        {
            "main.py": "import store, other\nsum(other.x)",
            "store.py": FILL_A_LIST,
            "other.py": "x = []",
        },
    ),
    "a library's attribute that the user reads": (
        "all",
        {
            "main.py": "import meters\nsum(meters.meter.x)",
            "site-packages/meters.py": METER.format("", ""),
        },
    ),
    "in a program too large to parse": (
        "all",
        {
            "main.py": "import large, meters",
            "large.py": "# meter.x\n" * 120_000,
            "meters.py": METER.format("    def mean(self): return sum(self.x)", ""),
        },
    ),
    "no source": ("unknown", {"main.py": f"exec({FILL_A_LIST!r}, {{'__name__': 'made'}})"}),
}


def _in_each_place(name, reads, regrown, text):
    """Neither the scope nor the folder may change the answer."""
    text = textwrap.dedent(text)
    yield name, reads, regrown, {"main.py": text}
    if "global " not in text and "pickle" not in text and "Meter()" not in text:
        text = f"def fit():\n{textwrap.indent(text, '    ')}\n"
        files = {"main.py": "import trainer\ntrainer.fit()", "site-packages/trainer.py": text}
        yield f"{name} (in a library)", reads, regrown, files


def programs():
    """The name, `reads`, `regrown` or None for either, and files of each."""
    for reads, endings in AFTER_A_LIST.items():
        for ending in endings:
            yield from _in_each_place(ending, reads, None, FILL_A_LIST + ending)
    for reads, endings in AFTER_A_DICT.items():
        for ending in endings:
            yield from _in_each_place(ending, reads, None, FILL_A_DICT + ending)
    for name, (reads, regrown, text) in WHOLE.items():
        yield from _in_each_place(name, reads, regrown, text)
    for name, (reads, text) in BUILT.items():
        yield from _in_each_place(name, reads, False, PIECE + text)
    for name, (reads, files) in SEVERAL_FILES.items():
        yield name, reads, False, files
