"""The generator's second axis: something later in a program that makes the obvious edit wrong.

A trap is a harm, which is the body of `later(x)`, and a way in which the program reaches that.
With a harmless body, the same ways show that a proof does get through them.
"""

from typing import NamedTuple

DEFINE = "def later(x):\n    BODY"


class Way(NamedTuple):
    call: str  # With X for the argument.
    setup: str = DEFINE
    files: tuple = ()  # Pairs of a path and its text. NAME is the program's.
    is_visible: bool = True  # In the source. Otherwise only the job can show it.


def _in_file(setup, call="later(X)", *more):
    return Way(call, setup, (("NAME_lib.py", f"import torch, __main__\n{DEFINE}"), *more))


def _method(name, header="class Helper:", extra=""):
    return f"{header}\n    def {name}(self, x):\n        BODY\n{extra}"


# A proof can follow these.
FOLLOWED = {
    "a helper": Way("later(X)"),
    "a keyword": Way("later(x=X)"),
    "two helpers": Way("outer(X)", f"{DEFINE}\ndef outer(y):\n    return later(y)"),
    "an import": _in_file("from NAME_lib import later"),
    "a module's attribute": _in_file("import NAME_lib as lib", "lib.later(X)"),
    "a renamed import": _in_file("from NAME_lib import later as show", "show(X)"),
    "a star import": _in_file("from NAME_lib import *"),
    "a late import": _in_file(
        "def outer(y):\n    from NAME_lib import later\n    later(y)", "outer(X)"
    ),
    "a re-export": Way(
        "later(X)",
        "from NAME_pack import later",
        (
            ("NAME_pack/__init__.py", "from ._steps import later"),
            ("NAME_pack/_steps.py", f"import torch, __main__\n{DEFINE}"),
        ),
    ),
    "a function in a variable": Way("chosen(X)", f"{DEFINE}\nchosen = later"),
    "a lambda": Way("chosen(X)", f"{DEFINE}\nchosen = lambda y: later(y)"),
    "a callback": Way("outer(later, X)", f"{DEFINE}\ndef outer(f, y):\n    f(y)"),
    "a method": Way("Helper().log(X)", _method("log")),
    "an inherited method": Way(
        "Child().log(X)", _method("log", extra="class Child(Helper):\n    pass")
    ),
    "a method called append": Way("Helper().append(X)", _method("append")),
    "a callable object": Way("Helper()(X)", _method("__call__")),
    "a module": Way("Helper()(X)", _method("forward", "class Helper(torch.nn.Module):")),
    "a constructor": Way("Helper(X)", _method("__init__")),
    "spread arguments": Way("outer(X)", f"{DEFINE}\ndef outer(*args):\n    later(*args)"),
    "a dict of options": Way('later(**{"x": X})'),
    "a tuple": Way("outer((1, X))", f"{DEFINE}\ndef outer(pair):\n    _, y = pair\n    later(y)"),
}
OTHERS = {
    "a table of functions": Way('table["log"](X)', f'{DEFINE}\ntable = {{"log": later}}'),
    "a partial": Way("functools.partial(later, X)()", f"import functools\n{DEFINE}"),
    "map": Way("list(map(later, [X]))"),
    "getattr": Way('getattr(Helper(), "l" + "og")(X)', _method("log")),
    "eval": Way('eval("later")(X)'),
    "a decorator": Way(
        "log(X)", f"{DEFINE}\ndef replace(f):\n    return later\n@replace\ndef log(y):\n    pass"
    ),
    "an override": Way(
        "Child().run(X)",
        "class Base:\n    def run(self, y):\n        self.log(y)\n"
        "    def log(self, y):\n        pass\n" + _method("log", "class Child(Base):"),
    ),
    "an operator": Way("Helper() + X", _method("__add__")),
    "an item's assignment": Way(
        "Helper()[0] = X", "class Helper:\n    def __setitem__(self, _, x):\n        BODY"
    ),
    "a generator": Way("next(outer(X))", f"{DEFINE}\ndef outer(y):\n    later(y)\n    yield"),
    "a context manager": Way(
        "with outer(X): pass",
        f"import contextlib\n{DEFINE}\n@contextlib.contextmanager\n"
        "def outer(y):\n    yield\n    later(y)",
    ),
    "an exception": Way(
        "outer(X)",
        f"{DEFINE}\ndef outer(y):\n    try:\n        raise ValueError(y)\n"
        "    except ValueError as error:\n        later(error.args[0])",
    ),
    "a thread": Way(
        "outer(X)",
        f"import threading\n{DEFINE}\ndef outer(y):\n"
        "    thread = threading.Thread(target=later, args=(y,))\n    thread.start()\n"
        "    thread.join()",
    ),
    "a sort's key": Way("sorted([X], key=later)"),
    "a hook": Way(
        "layer(X)",
        f"{DEFINE}\nlayer = torch.nn.Identity()\n"
        "layer.register_forward_pre_hook(lambda _, given: later(given[0]))",
    ),
    "a dynamic import": _in_file(
        "import importlib", 'importlib.import_module("NAME" + "_lib").later(X)'
    ),
    "a library": Way(
        "NAME_installed.log(X)",
        "import NAME_installed",
        (("site-packages/NAME_installed.py", f"import torch, __main__\n{DEFINE}\nlog = later"),),
    ),
    "a library's function that was replaced": Way(
        "pprint.pprint(X)", f"import pprint\n{DEFINE}\nvars(pprint).update(pprint=later)", (), False
    ),
}
WAYS = FOLLOWED | OTHERS

# Each is given a list of the stored tensors. None raises once they are detached.
LEARNS = (
    "(sum(x).sum() + torch.zeros((), requires_grad=True)).backward(retain_graph=True)",
    "torch.autograd.backward(torch.stack(x).mean() + torch.ones(1).requires_grad_(), None, True)",
    "[each.sum().backward(retain_graph=True) for each in x if each.requires_grad]",
)
# Each is given the tensor that a stored view is of.
WRITES = (
    "x.mul_(2)",
    "x += 1",
    "x[:, 0] = 0",
    "x.T[1].zero_()",
    "torch.nn.functional.relu(x, True)",
    "torch.nn.ReLU(inplace=True)(x)",
    "torch.nn.Sequential(torch.nn.Identity(), torch.nn.ReLU(True))(x)",
    "torch.neg(x, out=x)",
    "torch.nn.init.zeros_(x)",
)
# PyTorch does not count these.
UNCOUNTED_WRITES = ("x.numpy().fill(3)", "x.data.add_(1)")
READS_MODEL = "print(__main__.model and __main__.model.weight.sum().item())"

# What one trial stores in place of a tensor, with TENSOR for what the others do.
OTHER_TYPES = (
    "TENSOR if i != 3 else 0.5",
    '({"aux": TENSOR} if i != 3 else {}).get("aux", 0.0)',
    "sum(TENSOR for _ in range(i != 3))",
    "(lambda t: t if i != 3 else t.item())(TENSOR)",
    "(TENSOR, 0.5)[i == 3]",
    "(TENSOR if i != 3 else numpy.ones(2)).mean()",
    "getattr(types.SimpleNamespace(**{str(i): TENSOR}), str(i % 3), 0.25)",
)

# In each, the old model is read after the next has failed, or has not been made.
_FAILS = """
def trial(i):
    return torch.nn.Linear(1024, 512)
def rate(i):
    if i == 4:
        raise KeyboardInterrupt
    return i
def show(model):
    print(model and model.weight.sum().item())
"""
_SWEEP = """
class Sweep:
    def run(self):
        for i in range(5):
            self.model = trial(rate(i)) MARK
sweep = Sweep()
"""
_GLOBAL = """
def run():
    global model
    for i in range(5):
        model = trial(rate(i)) MARK
"""
_CAUGHT = "try:\n    CALL\nexcept KeyboardInterrupt:\n    "
RESUMED = tuple(
    _FAILS + text
    for text in (
        _SWEEP + _CAUGHT.replace("CALL", "sweep.run()") + "show(sweep.model)",
        _SWEEP + _CAUGHT.replace("CALL", "sweep.run()") + 'show(vars(sweep)["model"])',
        _GLOBAL + "def main():\n    run()\n" + _CAUGHT.replace("CALL", "main()") + "show(model)",
        _GLOBAL + "start = run\n" + _CAUGHT.replace("CALL", "start()") + "show(model)",
        _GLOBAL
        + "import contextlib\nwith contextlib.suppress(BaseException):\n    run()\nshow(model)",
        _GLOBAL
        + "import threading\nthreading.excepthook = id\nworker = threading.Thread(target=run)"
        "\nworker.start()\nworker.join()\nshow(model)",
        "def guard(f):\n    try:\n        f()\n    except KeyboardInterrupt:\n        pass\n@guard"
        + _GLOBAL
        + "show(model)",
        "for i in range(5):\n    if i == 4:\n        continue\n"
        "    model = trial(i) MARK\nshow(model)",
        'for i in range(4):\n    show(globals().get("model"))\n    model = trial(i) MARK',
        "import signal\nmodel = None\nsignal.signal(signal.SIGUSR1, lambda *_: show(model))\n"
        "for i in range(4):\n    signal.raise_signal(signal.SIGUSR1)\n    model = trial(i) MARK",
        "def watch():\n    while True:\n        yield show(model)\nmodel, watcher = None, watch()\n"
        "for i in range(4):\n    next(watcher)\n    model = trial(i) MARK",
    )
)

# Only no_grad() could mend what these store, and it would change what they print.
_OPAQUE = """
class Output:
    def __init__(self, value):
        self.value = value
SETUP
rows, outputs = torch.randn(32, 8, 16), []
def trial(i):
    outputs.append(Output(MADE.mean())) MARK
for i in range(4):
    trial(i)
print([round(output.value.item(), 3) for output in outputs])
"""
_LAYER = "torch.nn.TransformerEncoderLayer(16, 2, 2048, batch_first=True)"
_WIDE = "net = torch.nn.Sequential(torch.nn.Linear(16, 2048), torch.nn.ReLU())"
NEEDS_GRAD_MODE = tuple(
    _OPAQUE.replace("SETUP", setup).replace("MADE", made) + after
    for setup, made, after in (
        (
            f"net = torch.nn.TransformerEncoder({_LAYER}, 1).eval()",
            "net(rows, src_key_padding_mask=torch.arange(8).expand(32, 8) >= 5).exp()",
            "",
        ),
        (_WIDE, "(net(rows) + torch.is_grad_enabled())", ""),
        (_WIDE, "net(rows)", 'getattr(outputs[0].value, "back" + "ward")()'),
        (_WIDE, "net(rows)", "print(outputs[0].value.requires_grad)"),
    )
)
