"""A library that leaks as real ones have, and for each leak a program that meets it.

In the library, `#> NAME` marks the line that the program of that name must be told. In a program,
`FIX` is where the advice's code goes, and `BEFORE` where that goes which it says comes before.
"""

from typing import NamedTuple

LIBRARY = {
    "gadgets/__init__.py": "from gadgets.layers import *\nfrom gadgets.tools import *\n",
    "gadgets/base.py": """
import torch
def blend(average, new):
    average.mul_(0.9).add_(new)  #> helper
class Recording(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.__seen = {}
    def record(self, key, value):
        self.__seen.setdefault(key, []).append(value)  #> base
""",
    "gadgets/layers.py": """
import functools, torch
from .base import Recording, blend
class Norm(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.zeros(()))
        self.register_buffer("_spread", torch.zeros(()))
    def reset(self):
        self.mean = torch.zeros(())
    def forward(self, rows):
        self.mean = self.mean.to(rows.device)
        self.mean = 0.9 * self.mean + rows.sin().mean()  #> running
        self._spread = 0.9 * self._spread + rows.sin().var()  #> running
        return rows
class Quantizer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("usage", torch.zeros(()))
    def forward(self, rows):
        blend(self.usage, rows.cos().sin().mean())
        return rows
class Smoother(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.keep, self.level = 0.9, torch.zeros(())
    def forward(self, rows):
        self.level.mul_(self.keep).add_(rows.cos().sin().mean())  #> chained
        return rows
class Tally(torch.nn.Module):
    def __init__(self, is_on):
        super().__init__()
        self.is_on, self.total = is_on, 0.0
    def forward(self, rows):
        if self.is_on:
            self.total = self.total + rows.cos().sin().mean()  #> mixed
        return rows
def fitter():
    total = 0.0
    def fit(model):
        nonlocal total
        output = model(torch.ones(64, 8))
        output.sum().backward()
        total = total + output.cos().sin().mean()  #> fitted
    return fit
class Observer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("top", torch.zeros(()))
    def forward(self, rows):
        self.register_buffer("top", self.top + rows.cos().sin().mean())  #> registered
        return rows
class Attention(Recording):
    def forward(self, rows):
        self.record("map", rows.detach() * 2)
        return rows
class Masked(torch.nn.Module):
    @functools.cache  #> cached
    def mask(self, step):
        return torch.ones(64, 256)
def eager_cache(function):
    cached = functools.cache(function)
    @functools.wraps(function)
    def wrapper(*given):
        return cached(*given)
    return wrapper
class Anchors:
    @eager_cache  #> decorated
    def at(self, step):
        return torch.ones(64, 256)
class Memory(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.rows = torch.empty(0, 256)
    def forward(self, rows):
        self.rows = torch.cat([self.rows, rows.detach()])  #> grown
        return rows
class Squash(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.result = x.sigmoid()  #> context
        return ctx.result
    @staticmethod
    def backward(ctx, gradient):
        return gradient * ctx.result
""",
    "gadgets/tools.py": """
import atexit, collections, functools, threading, torch
class Meter:
    def __init__(self):
        self.values = []
    def add(self, value):
        self.values.append(value)  #> meter
    def mean(self):
        return _joined(self.values).mean()
def _joined(values):
    values = [each.reshape(1) for each in values]
    return torch.cat(values)
class Log:
    def __init__(self):
        self.items = []
    def write(self, rows):
        self.items.append(rows)  #> log
    def forget(self):
        self.items = []
def explain(model, rows):
    seen = rows.detach() * 2
    def keep(module, inputs, output):
        return None if seen is not None else output
    model[0].register_forward_hook(keep)  #> hook
_TABLES = {}
def table(rows):
    if rows not in _TABLES:
        _TABLES[rows] = rows * 2  #> memo
    return _TABLES[rows]
def memoized(function):
    results = {}
    @functools.wraps(function)
    def wrapper(key):
        if key not in results:
            results[key] = function(key)  #> decorator
        return results[key]
    return wrapper
@memoized
def grid(step):
    return torch.ones(64, 256)
def flatten(rows):
    found = []
    def walk(item):  #> recursive
        found.append(item * 2) if torch.is_tensor(item) else [walk(each) for each in item]
    walk([rows.detach()])
    return len(found)
class Stream:
    def __init__(self, rows):
        self.rows = rows.detach() * 2
        self.batches = self._batches()  #> generator
    def _batches(self):
        yield self.rows
def track(model):
    for weight in model.parameters():
        if not hasattr(weight, "history"):
            weight.history = []
        weight.history.append(torch.ones(32, 256))  #> parameter
class Saver:
    def __init__(self):
        self.state = torch.ones(64, 256)
        atexit.register(self.flush)  #> atexit
    def flush(self):
        pass
class Prefetcher:
    def __init__(self):
        self.rows, self.done = torch.ones(64, 256), threading.Event()
        self.thread = threading.Thread(target=self._wait, daemon=True)  #> thread
        self.thread.start()
    def _wait(self):
        self.done.wait()
    def stop(self):
        self.done.set()
        self.thread.join()
def patch(layer):
    inner, scale = layer.forward, torch.ones(64, 256)
    layer.forward = lambda rows: inner(rows) * scale  #> wrapped
class Names:
    def __init__(self, model):
        self.names = {}
        for name, weight in model.named_parameters():
            self.names[weight] = name
    def of(self, tensor):
        if tensor not in self.names:
            self.names[tensor] = type(tensor).__name__  #> filled
        return self.names[tensor]
class Sums:
    def __init__(self):
        self.sums = {}
    def add(self, key, rows):
        if key not in self.sums:
            self.sums[key] = torch.zeros(64, 256)  #> sums
        self.sums[key].add_(rows)
class Engine:
    def __init__(self, rows):
        self.rows, self.handlers = rows.detach() * 2, collections.defaultdict(list)
    def on(self, event, handler, *given):
        if given:
            self.handlers[event].append((handler, given))
        else:
            self.handlers[event].append((handler, (self,)))  #> handlers
class _Capture:
    def __init__(self):
        self.seen = []
    def take(self, rows, detach=False):
        if detach:
            self.seen.append(rows.detach())
        else:
            self.seen.append(rows)  #> captured
        rows.register_hook(lambda gradient: self and None)
class Explainer:
    def __init__(self, rows):
        self.capture = _Capture()
        self.capture.take(rows.sin())
def probe(rows):
    scaled = rows.sin()
    scaled.grad_fn.register_hook(lambda inputs, outputs: scaled.shape and None)  #> probe
    return scaled
def tag(rows):
    base = rows.detach() * 2
    base.first = base[0]  #> tagged
def nudge(rows):
    weight = torch.nn.Parameter(rows.detach() * 2)
    weight.grad = weight * 3  #> gradient
def factor(rows):
    table = torch.zeros(64, 256)
    for at in range(1, 3):
        table[at] = (table[:at] * rows[:at]).sum(0)  #> written
    return table[0].detach()
def watch(model, rows):
    for layer in model:
        if isinstance(layer, torch.nn.Linear):
            if not hasattr(layer, "inputs"):
                layer.inputs = []
            layer.inputs.append(rows)  #> namesake
def penalized(rows):
    code = rows * 2
    code.penalty = code.square().mean()  #> attribute
    return code
""",
    "gadget_kit-1.2.3.dist-info/RECORD": "".join(
        f"gadgets/{name}.py,,\n" for name in ("__init__", "base", "layers", "tools")
    ),
}

PROGRAM = """import gadgets, gc, torch
torch.manual_seed(0)
gc.set_threshold(10**6)
model = torch.nn.Sequential(torch.nn.Linear(8, 256), {layer})
{before}
BEFORE
for step in range(80):
    rows = torch.randn(64, 8)
    model.zero_grad()
    loss = {loss}.square().mean()
    loss.backward()
    {step}
    FIX
print(loss.item())
"""


class Leak(NamedTuple):
    says: str
    layer: str = ""
    before: str = ""
    step: str = "pass"
    loss: str = "model(rows)"
    verdict: str = "leak"
    has_code: bool = True


LEAKS = {
    "running": Leak("detach", "gadgets.Norm(), gadgets.Norm()"),
    "helper": Leak("detach", "gadgets.Quantizer()"),
    "chained": Leak("written into it, unless its gradients are needed.", "gadgets.Smoother()"),
    "mixed": Leak("detach", "gadgets.Tally(True), gadgets.Tally(True), gadgets.Tally(False)"),
    "fitted": Leak(
        "Only the library can detach it", "", "fit = gadgets.fitter()", "fit(model)", has_code=False
    ),
    "registered": Leak("detach", "gadgets.Observer()"),
    "decorated": Leak("Anchors.at", "", "anchors = gadgets.Anchors()", "anchors.at(step)"),
    "filled": Leak(
        "that it was made with",
        before="names = gadgets.Names(model)",
        step="print(names.of(model[0].bias), names.of(torch.ones(64, 256)))",
    ),
    "sums": Leak("It reads them at", "", "sums = gadgets.Sums()", "sums.add(step, 1)"),
    "namesake": Leak(
        ".clear()",
        before="class Own(torch.nn.Identity): inputs = [1]\nmodel.append(Own())",
        step="gadgets.watch(model, torch.ones(64, 256)); print(Own.inputs)",
    ),
    "captured": Leak(
        "explainer.capture.seen = None", step="explainer = gadgets.Explainer(model(rows))"
    ),
    "tagged": Leak("gc.get_objects()", step="gadgets.tag(model(rows))"),
    "handlers": Leak(
        "weak reference", step="gadgets.Engine(model(rows)).on('end', print)", verdict="cycle"
    ),
    "gradient": Leak(
        "detach what is stored in `.grad`", step="gadgets.nudge(model(rows))", has_code=False
    ),
    "written": Leak(
        "under `with torch.no_grad():`", step="gadgets.factor(model(rows))", has_code=False
    ),
    "base": Leak(".clear()", "gadgets.Attention()"),
    "grown": Leak(
        "put the first value back", "", "memory = gadgets.Memory()", "memory(model(rows))"
    ),
    "cached": Leak("cache_clear()", "", "masked = gadgets.Masked()", "masked.mask(step)"),
    "meter": Leak(
        "self.values.append(value.detach())",
        before="meter = gadgets.Meter()",
        step="meter.add(model(rows).sin().mean())",
    ),
    "log": Leak("log.forget()", "", "log = gadgets.Log()", "log.write(torch.ones(64, 256))"),
    "hook": Leak("remove()", step="gadgets.explain(model, model(rows))"),
    "probe": Leak(
        "refers back to its own graph", loss="gadgets.probe(model(rows))", has_code=False
    ),
    "memo": Leak("It is a cache", step="gadgets.table(torch.ones(64, 256))"),
    "decorator": Leak("It is a cache", step="gadgets.grid(step)"),
    "parameter": Leak("parameters()", step="gadgets.track(model)"),
    "atexit": Leak("atexit.unregister(saver.flush)", step="saver = gadgets.Saver()"),
    "thread": Leak("fetcher.stop()", step="fetcher = gadgets.Prefetcher()"),
    "wrapped": Leak("Put the original back", step="gadgets.patch(model[0])"),
    "attribute": Leak("code.penalty = None", step="code = gadgets.penalized(model(rows))"),
    "recursive": Leak("refers to itself", step="gadgets.flatten(model(rows))", verdict="cycle"),
    "generator": Leak(
        "stream.batches = None", step="stream = gadgets.Stream(model(rows))", verdict="cycle"
    ),
    "context": Leak("save_for_backward", loss="gadgets.Squash.apply(model(rows))", verdict="cycle"),
}
