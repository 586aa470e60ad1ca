"""Ways of leaking, and what the search must say of each."""

from typing import NamedTuple

PASTE = "paste"  # The remedy is the code in the advice itself.
CUT = "cut"  # It empties or deletes the marked link.


class Leak(NamedTuple):
    source: str  # Defines trial(i). See programs/scenarios.py for what it may use.
    path: str  # With « » around the link to cut.
    advice: str
    remedy: str | None = CUT
    runs: int = 6
    also: tuple = ()


PATHS = {
    "list": Leak(
        """
        results = []
        def trial(i):
            results.append(Model())
        """,
        "app.results«[*]»",
        "`results`",
    ),
    "records in a list": Leak(
        """
        results = []
        def trial(i):
            results.append({"model": Model(), "best": Model(), "loss": 0.5})
        """,
        "app.results«[*]»['model']",
        "Store only",
    ),
    "dict keyed by run": Leak(
        """
        results = {}
        def trial(i):
            results[f"run-{i}"] = (Model(), Buffer())
        """,
        "app.results«[*]»[0]",
        "Store only",
    ),
    "dict keyed by word": Leak(
        """
        results = {}
        def trial(i):
            results["abcdefg"[i]] = Model()
        """,
        "app.results«[*]»",
        "Store only",
    ),
    "dict keyed by model": Leak(
        """
        scores = {}
        def trial(i):
            scores[Model()] = 0.5
        """,
        "app.scores«[*]»",
        "Store only",
    ),
    "lists in a dict": Leak(
        """
        history = collections.defaultdict(list)
        def trial(i):
            history["models"].append(Model())
        """,
        "app.history['models']«[*]»",
        "Store only",
    ),
    "growing tuple": Leak(
        """
        kept = ()
        def trial(i):
            global kept
            kept += (Model(),)
        """,
        "app.kept«[*]»",
        "Store only",
        None,
    ),
    "attribute of a long-lived object": Leak(
        """
        class Sweep:
            def __init__(self):
                self.done = collections.deque()
        sweep = Sweep()
        def trial(i):
            sweep.done.append(Model())
        """,
        "app.sweep.done«[*]»",
        "Store only",
    ),
    "numbered attributes": Leak(
        """
        state = types.SimpleNamespace()
        def trial(i):
            setattr(state, f"model_{i}", Model())
        """,
        "app.state«.model_*»",
        "Store only",
        None,
    ),
    "class attribute": Leak(
        """
        class Tracked(Model):
            instances = set()
            def __init__(self):
                super().__init__()
                Tracked.instances.add(self)
        def trial(i):
            Tracked()
        """,
        "app.Tracked.instances«[*]»",
        "Store only",
    ),
    "default argument": Leak(
        """
        def log(model, seen=[]):
            seen.append(model)
        def trial(i):
            log(Model())
        """,
        "app.log → default argument seen«[*]»",
        "default to None",
        None,
    ),
    "function attribute": Leak(
        """
        def trial(i):
            trial.models.append(Model())
        trial.models = []
        """,
        "app.trial.models«[*]»",
        "Store only",
    ),
    "memoizing decorator": Leak(
        """
        def memoize(function):
            memo = {}
            @functools.wraps(function)
            def wrapper(key):
                return memo.setdefault(key, function(key))
            return wrapper
        @memoize
        def load(key):
            return Model()
        def trial(i):
            load(i)
        """,
        "app.load → memoize.<locals>.wrapper → closure variable memo«[*]»",
        "`memo`",
        None,
    ),
    "closures": Leak(
        """
        callbacks = []
        def trial(i):
            model = Model()
            callbacks.append(lambda: model)
        """,
        "app.callbacks«[*]» → trial.<locals>.<lambda> → closure variable model",
        "variables that it uses",
    ),
    "partials": Leak(
        """
        callbacks = []
        def trial(i):
            callbacks.append(functools.partial(print, model=Model()))
        """,
        "app.callbacks«[*]».keywords['model']",
        "Store only",
    ),
    "bound methods": Leak(
        """
        callbacks = []
        def trial(i):
            callbacks.append(Model().save)
        """,
        "app.callbacks«[*]» → Model.save.__self__",
        "bound method",
    ),
    "generators": Leak(
        """
        streams = []
        def batches(model):
            while True:
                yield
        def trial(i):
            streams.append(batches(Model()))
            next(streams[-1])
        """,
        "app.streams«[*]» → batches() → local model",
        "unfinished generator",
    ),
    "slots and named tuples": Leak(
        """
        @dataclasses.dataclass(slots=True)
        class Result:
            best: object
        Pair = collections.namedtuple("Pair", "score model")
        results = []
        def trial(i):
            results.append(Result(Pair(0.5, Model())))
        """,
        "app.results«[*]».best.model",
        "Store only",
    ),
    "thread-local": Leak(
        """
        local = threading.local()
        local.models = []
        def trial(i):
            local.models.append(Model())
        """,
        "app.local.models«[*]»",
        "Store only",
    ),
    "context variable": Leak(
        """
        current = contextvars.ContextVar("current")
        def trial(i):
            current.set(Model())
        """,
        "contextvars → «ContextVar('current')»",
        "its reset()",
        "current.set(None)",
        runs=1,
    ),
    "finalizer": Leak(
        """
        def trial(i):
            model = Model()
            weakref.finalize(model, model.save)
        """,
        "weakref.finalize._registry«[*]».func → Model.save.__self__",
        "only what the callback needs",
        "[f.detach() for f in list(weakref.finalize._registry)]",
    ),
    "signal handlers": Leak(
        """
        def trial(i):
            model = Model()
            def on_term(*args):
                model.save()
                previous(*args)
            previous = signal.signal(signal.SIGTERM, on_term)
        """,
        "the handler of SIGTERM → «trial.<locals>.on_term» → closure variable model",
        "put that one back",
        "signal.signal(signal.SIGTERM, signal.SIG_DFL)",
    ),
    "exit handlers": Leak(
        """
        def trial(i):
            atexit.register(Model().save)
        """,
        "atexit → «Model.save».__self__",
        "atexit.unregister",
        None,
    ),
    "exit handlers' arguments": Leak(
        """
        def trial(i):
            atexit.register(Model.save, Model())
        """,
        "atexit → «a handler's arguments» → Model",
        "exit handler `Model.save`",
        "atexit.unregister(Model.save)",
    ),
    "queue": Leak(
        """
        outbox = queue.Queue()
        def trial(i):
            outbox.put(Model())
        """,
        "app.outbox.queue«[*]»",
        "wait in `outbox`",
    ),
    "simple queue": Leak(
        """
        outbox = queue.SimpleQueue()
        def trial(i):
            outbox.put(Model())
        """,
        "app.outbox«[*]»",
        "wait in `outbox`",
        "while not outbox.empty(): outbox.get()",
    ),
    "cached method": Leak(
        """
        class Runner(Model):
            @functools.lru_cache(maxsize=64)
            def describe(self):
                return "text"
        def trial(i):
            Runner().describe()
        """,
        "app.Runner.describe → «cache[*]»[0]",
        "cached_property",
        PASTE,
    ),
    "cached function": Leak(
        """
        @functools.cache
        def load(key):
            return Model()
        def trial(i):
            load(i)
        """,
        "app.load → «cache[*]»",
        "cache_clear",
        PASTE,
    ),
    "stored exceptions": Leak(
        """
        errors = []
        def train():
            model = Model()
            raise ValueError
        def trial(i):
            try:
                train()
            except ValueError as error:
                errors.append(error)
        """,
        "app.errors«[*]».__traceback__ → train() → local model",
        "clear_frames",
        "for error in errors: traceback.clear_frames(error.__traceback__)",
    ),
    "threads": Leak(
        """
        stop, threads = threading.Event(), []
        def monitor(model, started):
            started.set()
            stop.wait()
        def trial(i):
            started = threading.Event()
            threads.append(
                threading.Thread(target=monitor, args=(Model(), started), daemon=True)
            )
            threads[-1].start()
            started.wait()
        """,
        "monitor() → «local model»",
        "join it",
        "stop.set(); [thread.join() for thread in threads]",
        also=("app.threads[*]._args[0]",),
    ),
    "linked list": Leak(
        """
        class Result:
            def __init__(self, previous):
                self.previous, self.model = previous, Model()
        last = None
        def trial(i):
            global last
            last = Result(last)
        """,
        "«app.last».model",
        "the one before it",
        "del last",
    ),
    "patched again and again": Leak(
        """
        class Layer:
            def forward(self):
                pass
        def trial(i):
            model, original = Model(), Layer.forward
            Layer.forward = lambda self: (model, original(self))
        """,
        "app.Layer«.forward» → trial.<locals>.<lambda> → closure variable model",
        "original back",
        "del Layer.forward",
    ),
    "native": Leak(
        """
        def trial(i):
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(Model()))
        """,
        "native → «Model»",
        "no Python object explains it",
        None,
    ),
    "loop variable": Leak(
        """
        def trial(i):
            global model
            model = Model()
        """,
        "«app.model»",
        "another value",
        runs=1,
    ),
    "two lists": Leak(
        """
        models, callbacks = [], []
        def trial(i):
            models.append(Model())
            callbacks.append(models[-1].save)
        """,
        "app.models«[*]»",
        "`callbacks`",
        "models.clear(); callbacks.clear()",
        also=("app.callbacks[*] → Model.save.__self__",),
    ),
    "a library's list": Leak(
        """
        import shlex
        shlex.kept = []
        def trial(i):
            shlex.kept.append(Model())
        """,
        "shlex.kept«[*]»",
        "shlex keeps each item",
        "shlex.kept.clear()",
    ),
    "a long way of the user's, and a short one of a library's": Leak(
        """
        import shlex
        shlex.kept = []
        state = types.SimpleNamespace(sweep={"done": []})
        def trial(i):
            shlex.kept.append(Model())
            state.sweep["done"].append({"model": shlex.kept[-1]})
        """,
        "app.state.sweep['done']«[*]»['model']",
        "`state.sweep['done']`",
        "shlex.kept.clear(); state.sweep.clear()",
        also=("shlex.kept[*]",),
    ),
    "two names": Leak(
        """
        def trial(i):
            global model, best
            model = best = Model()
        """,
        "«app.model»",
        "`best`",
        "del model, best",
        runs=1,
        also=("app.best",),
    ),
    "list and variable": Leak(
        """
        results = []
        def trial(i):
            global model
            model = Model()
            results.append({"model": model})
        """,
        "app.results«[*]»['model']",
        "Store only",
        "results.clear(); del model",
        also=("app.model",),
    ),
    "log records": Leak(
        """
        import logging.handlers
        logger = logging.getLogger("app")
        logger.propagate = False
        logger.addHandler(logging.handlers.BufferingHandler(100))
        def trial(i):
            logger.error("%s failed", Model())
        """,
        "app.logger.handlers[*].buffer«[*]».args[0]",
        "Log text",
        None,
    ),
    "last traceback": Leak(
        """
        def train():
            model = Model()
            raise ValueError
        def trial(i):
            try:
                train()
            except ValueError:
                sys.last_type, sys.last_value, sys.last_traceback = sys.exc_info()
        """,
        "«sys.last_traceback» → train() → local model",
        "debugger",
        PASTE,
        runs=1,
    ),
}

CYCLES = {
    "cycle": Leak(
        """
        class Trainer:
            def __init__(self):
                self.model = Model()
                self.callbacks = [types.SimpleNamespace(trainer=self)]
        def trial(i):
            Trainer()
        """,
        "Trainer.callbacks[*]«.trainer»",
        "`SimpleNamespace.trainer` were a weak",
        "gc.collect()",
    ),
    "own method": Leak(
        """
        def trial(i):
            model = Model()
            model.on_end = model.save
        """,
        "Model«.on_end» → Model.save.__self__",
        "gc.collect()",
        "gc.collect()",
    ),
    "two cycles": Leak(
        """
        def trial(i):
            model = Model()
            model.on_end = model.save
            model.parts = {"all": model}
        """,
        "Model«.on_end» → Model.save.__self__",
        "More than one link",
        "gc.collect()",
        also=("Model.parts['all']",),
    ),
    "exception cycle": Leak(
        """
        def trial(i):
            model = Model()
            try:
                raise ValueError
            except ValueError as error:
                failure = error
        """,
        "trial() → «local failure».__traceback__ → trial()",
        "set `failure` to None",
        "gc.collect()",
    ),
    "local class": Leak(
        """
        def trial(i):
            model = Model()
            class Callback:
                def run(self):
                    return model
        """,
        "class Callback«.__mro__»[0]",
        "outside",
        "gc.collect()",
        also=("class Callback.__dict__.__objclass__",),
    ),
    "recursive closure": Leak(
        """
        def trial(i):
            model = Model()
            def visit():
                return model, visit
        """,
        "trial.<locals>.visit → «closure variable visit»",
        "outside",
        "gc.collect()",
    ),
    "list and cycle": Leak(
        """
        results = []
        def trial(i):
            model = Model()
            model.on_end = model.save
            results.append(model)
        """,
        "app.results«[*]»",
        "also in a reference cycle",
        "results.clear(); gc.collect()",
        also=("Model.on_end → Model.save.__self__",),
    ),
    "frozen": Leak(
        """
        def trial(i):
            model = Model()
            model.owner = model
            gc.freeze()
        """,
        "Model«.owner»",
        "gc.freeze()",
        "gc.unfreeze(); gc.collect()",
    ),
}

WITH_TORCH = {
    "trainers": Leak(
        """
        class Trainer:
            def __init__(self):
                self.model = build()
                self.optimizer = torch.optim.AdamW(self.model.parameters())
        results = []
        def trial(i):
            results.append(Trainer())
            fit(results[-1].model, results[-1].optimizer)
        """,
        "app.results«[*]».optimizer → AdamW",
        "Store only",
    ),
    "two lists": Leak(
        """
        models, optimizers = [], []
        def trial(i):
            models.append(build())
            optimizers.append(torch.optim.AdamW(models[-1].parameters()))
            fit(models[-1], optimizers[-1])
        """,
        "app.optimizers«[*]» → AdamW",
        "`models`",
        "models.clear(); optimizers.clear()",
        also=("app.models[*] → Sequential",),
    ),
    "losses": Leak(
        """
        losses = []
        def trial(i):
            losses.append(build()(torch.randn(256, 64)).sum())
        """,
        "app.losses«[*]».grad_fn → autograd graph",
        ".detach()",
        "losses = [loss.item() for loss in losses]",
    ),
    "total": Leak(
        """
        total = 0
        def trial(i):
            global total
            total = total + build()(torch.randn(256, 64)).sum()
        """,
        "«app.total».grad_fn → autograd graph",
        ".detach()",
        "total = total.item()",
    ),
    "view": Leak(
        """
        samples = []
        def trial(i):
            samples.append(torch.randn(1 << 16)[:10])
        """,
        "app.samples«[*]» → Tensor",
        ".clone()",
        "samples = [view.clone() for view in samples]",
    ),
    "numpy": Leak(
        """
        samples = []
        def trial(i):
            samples.append((i, torch.randn(1 << 16).numpy()[:10]))
        """,
        "app.samples«[*]»[1].base.base → Tensor",
        "Store only",
    ),
    "object array": Leak(
        """
        grid = numpy.empty(9, dtype=object)
        def trial(i):
            grid[i] = build()
        """,
        "app.grid«[*]» → Sequential",
        "Store only",
        None,
    ),
    "storage": Leak(
        """
        kept = []
        def trial(i):
            kept.append(torch.ones(1 << 12).untyped_storage())
        """,
        "app.kept«[*]» → UntypedStorage",
        "Store only",
    ),
    "forward hooks": Leak(
        """
        backbone, handles = build(), []
        def trial(i):
            head = build()
            for layer in backbone:
                handles.append(layer.register_forward_hook(lambda *_: head))
        """,
        "app.backbone._modules[*]._forward_hooks«[*]» → trial.<locals>.<lambda>"
        " → closure variable head → Sequential",
        "handle's remove()",
        "for handle in handles: handle.remove()",
    ),
    "hook outputs": Leak(
        """
        backbone, features = build(), []
        backbone[0].register_forward_hook(lambda module, x, y: features.append(y))
        def trial(i):
            backbone(torch.randn(256, 64))
        """,
        "app.features«[*]».grad_fn → autograd graph",
        ".detach()",
        "features.clear()",
    ),
    "tensor hooks": Leak(
        """
        weight = torch.ones(3, requires_grad=True)
        graph = weight * 2
        def trial(i):
            head = build()
            weight.register_hook(lambda grad: head and None)
        """,
        "app.weight._backward_hooks«[*]» → trial.<locals>.<lambda>"
        " → closure variable head → Sequential",
        "handle's remove()",
        None,
    ),
    "node hook": Leak(
        """
        class Sharder:
            def __init__(self):
                self.model = build()
                self.loss = fit(self.model)
                self.loss.grad_fn.next_functions[0][0].register_hook(self.reduce)
            def reduce(self, *_):
                pass
        def trial(i):
            Sharder()
        """,
        "native → a table of hooks«[*]» → Sharder.reduce.__self__.model → Sequential",
        "handle's remove()",
        None,
    ),
    "create_graph": Leak(
        """
        import warnings
        warnings.simplefilter("ignore")
        def trial(i):
            torch.nn.Parameter(torch.ones(64)).sin().sum().backward(create_graph=True)
        """,
        "Tensor.grad_fn.next_functions[*] → saved tensor«.grad»",
        "zero_grad",
        None,
    ),
    "checkpoint": Leak(
        """
        from torch.utils.checkpoint import checkpoint
        outs = []
        def trial(i):
            outs.append(checkpoint(build(), torch.randn(256, 64), use_reentrant=False).sum())
        """,
        "app.outs«[*]».grad_fn → autograd graph",
        ".detach()",
        "outs.clear()",
    ),
    "custom function": Leak(
        """
        class Double(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                ctx.save_for_backward(x)
                ctx.extra = torch.ones(1 << 14)
                return x * 2
        outs = []
        def trial(i):
            outs.append(Double.apply(torch.ones(1 << 14, requires_grad=True) + 1).sum())
        """,
        "app.outs«[*]».grad_fn → autograd graph",
        ".detach()",
        "outs.clear()",
    ),
    "packed activations": Leak(
        """
        from torch.autograd.graph import saved_tensors_hooks
        outs = []
        def trial(i):
            with saved_tensors_hooks(lambda x: [x.detach()], lambda box: box[0]):
                outs.append((torch.ones(1 << 14, requires_grad=True) + 1).sin().sum())
        """,
        "app.outs«[*]».grad_fn → autograd graph",
        ".detach()",
        "outs.clear()",
    ),
    "attribute of a tensor that C++ shares": Leak(
        """
        kept = []
        def trial(i):
            weight = torch.ones(1, requires_grad=True)
            weight.copy = torch.ones(1 << 14)
            kept.append((weight, weight + 1))
        """,
        "app.kept«[*]»[0].copy → Tensor",
        "Store only",
    ),
    "slot of a tensor that C++ shares": Leak(
        """
        class Sharded(torch.Tensor):
            __slots__ = ("shard",)
        kept = []
        def trial(i):
            weight = Sharded._make_subclass(Sharded, torch.ones(1), True)
            weight.shard = torch.ones(1 << 14)
            kept.append((weight, weight + 1))
        """,
        "app.kept«[*]»[0].shard → Tensor",
        "Store only",
    ),
    "gradient that Python has dropped": Leak(
        """
        kept = []
        def trial(i):
            gradient = torch.ones(1 << 14)
            kept.append(torch.ones(1).expand(1 << 14))
            kept[-1].grad = gradient
        """,
        "app.kept«[*]» → Tensor",
        "Store only",
    ),
    "exotic": Leak(
        """
        import warnings
        warnings.simplefilter("ignore")
        kept = []
        def trial(i):
            dense = torch.ones(32, 32)
            nest = functools.partial(torch.nested.nested_tensor, [dense, dense[:3]])
            kept.append(
                [
                    dense.to_sparse(),
                    dense.to_sparse_csr(),
                    nest(layout=torch.jagged) if hasattr(torch, "jagged") else None,
                    dense.to("meta"),
                ]
            )
        """,
        "app.kept«[*]»[*] → Tensor",
        "Store only",
        "kept.clear()",
    ),
    "scheduler cycle": Leak(
        """
        class Trainer:
            def __init__(self):
                self.model = build()
                self.optimizer = torch.optim.AdamW(self.model.parameters())
                self.model.trainer = self
        def trial(i):
            t = Trainer()
            fit(t.model, t.optimizer)
        """,
        "Trainer.model«.trainer»",
        "gc.collect()",
        "gc.collect()",
    ),
}
