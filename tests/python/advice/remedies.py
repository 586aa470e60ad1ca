"""For each row of docs/fixing.md, a program that needs that remedy, and the remedy followed.

A line that ends in `# -` is only in the leaking program, and one that ends in `# +` only in the
repaired one. With neither, the repair is the report's own patch.
"""

from typing import NamedTuple

HEAD = """
import atexit, contextvars, functools, gc, logging.handlers, queue, signal, threading, traceback
import weakref
import torch
torch.manual_seed(0)
def build():
    return torch.nn.Linear(1024, 512)
def score(model):
    return round(model.weight.sum().item(), 3)
"""
LOOP = "for i in range(4):\n    print(trial(i))\n"


class Remedy(NamedTuple):
    says: str
    source: str  # Unless it has a loop over trial() of its own, it gets LOOP.
    verdict: str = "leak"


PLAIN = {
    "`results[*]`": Remedy(
        "a number, or a checkpoint's path. If all of it has to stay in memory",
        """
        results = []
        def trial(i):
            results.append(build())  # -
            results.append(score(build()))  # +
            return [score(model) for model in results]  # -
            return results  # +
        """,
    ),
    "a queue": Remedy(
        "Put in numbers",
        """
        outbox = queue.Queue()
        def trial(i):
            outbox.put(build())  # -
            outbox.put(score(build()))  # +
            return outbox.qsize()
        """,
    ),
    "a variable: `model`": Remedy(
        "Let go of it first",
        """
        def trial(i):
            return build()
        for i in range(4):
            model = trial(i)
            print(score(model))
        """,
        "late",
    ),
    "`.grad_fn`": Remedy(
        "build no graph",
        """
        class Output:
            def __init__(self, value):
                self.value = value
        model, outputs = build(), []
        def trial(i):
            return Output(model(torch.randn(512, 1024)).mean())
        for i in range(4):
            outputs.append(trial(i))
        print([output.value.item() for output in outputs])
        """,
    ),
    "a state that is carried": Remedy(
        "\n    hidden = tuple(v.detach() if torch.is_tensor(v) else v for v in hidden)",
        """
        def trial():
            rnn, head, hidden = torch.nn.LSTM(32, 64), torch.nn.Linear(64, 1), None
            optimizer = torch.optim.SGD(head.parameters(), 0.1)
            for _ in range(60):
                output, hidden = rnn(torch.randn(2, 64, 32), hidden)
                loss = head(output).square().mean()
                optimizer.zero_grad()
                loss.backward(retain_graph=True)  # -
                loss.backward()  # +
                hidden = tuple(v.detach() if torch.is_tensor(v) else v for v in hidden)  # +
                optimizer.step()
            return loss.item()
        for _ in range(1):
            print(trial())
        """,
    ),
    "a small view": Remedy(
        "Store a copy",
        """
        rows = []
        def trial(i):
            rows.append(torch.randn(512, 1024)[0, :2])
            return rows
        """,
    ),
    "`.__traceback__`": Remedy(
        "traceback.clear_frames()",
        """
        errors = []
        def trial(i):
            model = build()
            raise ValueError(score(model))
        for i in range(4):
            try:
                trial(i)
            except ValueError as error:
                traceback.clear_frames(error.__traceback__)  # +
                errors.append(error)
        print(errors, len(traceback.format_tb(errors[0].__traceback__)))
        """,
    ),
    "`the exception being handled`": Remedy(
        "try again after the block",
        """
        def trial(i, fails):
            model = build()
            if fails:
                raise MemoryError
            return score(model)
        for i in range(3):
            try:
                trial(i, True)
            except MemoryError:
                print(trial(i, False))  # -
                failed = True  # +
            if failed:  # +
                print(trial(i, False))  # +
        """,
        "late",
    ),
    "`cache[*]`": Remedy(
        "\n    load.cache_clear()",
        """
        @functools.cache
        def load(i):
            return build()
        def trial(i):
            result = score(load(i))
            load.cache_clear()  # +
            return result
        """,
    ),
    "`_forward_hooks[*]`": Remedy(
        "handle's remove()",
        """
        backbone = torch.nn.ReLU()
        def trial(i):
            head, seen = build(), []
            handle = backbone.register_forward_hook(lambda *_: seen.append(score(head)))
            backbone(torch.ones(1))
            handle.remove()  # +
            return seen
        """,
    ),
    "`atexit`": Remedy(
        "The exit handler `score`",
        """
        def trial(i):
            model = build()
            atexit.register(score, model)
            score(model)  # +
            atexit.unregister(score)  # +
            return score(model)
        """,
    ),
    "`weakref.finalize._registry`": Remedy(
        "call the finalizer yourself",
        """
        def trial(i):
            model = build()
            finalizer = weakref.finalize(model, score, model)
            finalizer()  # +
            return score(model)
        """,
    ),
    "`the handler of SIGUSR1`": Remedy(
        "put that one back",
        """
        def trial(i):
            model = build()
            earlier = signal.signal(signal.SIGUSR1, lambda *_: (score(model), earlier))
            signal.signal(signal.SIGUSR1, earlier)  # +
            return score(model)
        """,
    ),
    "a function `running in thread": Remedy(
        "tell the thread to stop",
        """
        def watch(inbox, stop):
            model = inbox.get()
            inbox.task_done()
            stop.wait()
        def trial(i):
            model, inbox, stop = build(), queue.Queue(), threading.Event()
            thread = threading.Thread(target=watch, args=(inbox, stop), daemon=True)
            thread.start()
            inbox.put(model)
            inbox.join()
            stop.set(); thread.join()  # +
            return score(model)
        """,
    ),
    "a function `waiting in a greenlet`": Remedy(
        "Give its wait a timeout, or kill and join it",
        """
        import gevent
        def watch():
            model = build()
            gevent.sleep(3600)
        def trial(i):
            watcher = gevent.spawn(watch)
            gevent.sleep(0)
            watcher.kill(); watcher.join()  # +
            return i
        """,
    ),
    "`default argument`": Remedy(
        "default to None",
        """
        def note(model, seen=[]):  # -
        def note(model, seen=None):  # +
            seen = seen or []  # +
            seen.append(model)
            return score(seen[-1])
        def trial(i):
            return note(build())
        """,
    ),
    "`contextvars`": Remedy(
        "pass that to its reset()",
        """
        current = contextvars.ContextVar("current")
        def trial(i):
            token = current.set(build())
            result = score(current.get())
            current.reset(token)  # +
            return result
        """,
        "late",
    ),
    "a function that is wrapped again": Remedy(
        "Put the original back",
        """
        class Layer:
            def run(self):
                return []
        def trial(i):
            model, original = build(), Layer.run
            Layer.run = lambda self: [*original(self), score(model)]
            result = Layer().run()[-1]
            Layer.run = original  # +
            return result
        """,
    ),
    "an object that refers to the one before": Remedy(
        "Pass on only the numbers",
        """
        class Stage:
            def __init__(self, earlier):
                self.model = build()
                self.earlier = earlier  # -
                self.total = score(self.model) + (earlier.total if earlier else 0)
        last = None
        def trial(i):
            global last
            last = Stage(last)
            return last.total
        """,
    ),
    "Objects that refer to each other": Remedy(
        "Only the collector frees them",
        """
        def trial(i):
            model = build()
            model.parts = [model]
            return score(model)
        """,
        "cycle",
    ),
    "One link closes it": Remedy(
        "`Card.owner` were a weak reference",
        """
        class Card:
            def __init__(self, owner):
                self.owner = owner  # -
                self.owner = weakref.proxy(owner)  # +
        class Job:
            def __init__(self):
                self.model, self.card = build(), Card(self)
        def trial(i):
            job = Job()
            return score(job.card.owner.model)
        """,
        "cycle",
    ),
    "It runs through native code": Remedy(
        "zero_grad(set_to_none=True)",
        """
        def trial(i):
            model = build()
            model.weight.sin().sum().backward(create_graph=True)
            result = model.weight.grad.sum().item()
            model.zero_grad(set_to_none=True)  # +
            return result
        """,
    ),
    "`gc.freeze()`": Remedy(
        "Freeze only once, before the loop",
        """
        gc.freeze()  # +
        def trial(i):
            gc.collect()
            model = build()
            model.parts = [model]
            gc.freeze()  # -
            return score(model)
        """,
    ),
    "`ctx.result`": Remedy(
        "ctx.save_for_backward()",
        """
        class Squash(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                result = x.sigmoid()
                ctx.result = result  # -
                ctx.save_for_backward(result)  # +
                return result
        def trial(i):
            return Squash.apply(build().weight).sum().item()
        """,
        "cycle",
    ),
    "`what the pack hook returned`": Remedy(
        "tensor.detach()",
        """
        def pack(tensor):
            return tensor  # -
            return tensor.detach()  # +
        def trial(i):
            with torch.autograd.graph.saved_tensors_hooks(pack, lambda packed: packed):
                return build().weight.sigmoid().sum().item()
        """,
    ),
    "an attribute of a tensor": Remedy(
        "\n    code.penalty = None",
        """
        def encode():
            result = build().weight * 2
            result.penalty = result.square().mean()
            return result
        def trial(i):
            code = encode()
            code.penalty = None  # +
            return code.sum().item()
        """,
    ),
    "`comm_hook`": Remedy(
        "weakref.proxy(self)",
        """
        import tempfile, torch.distributed as dist
        dist.init_process_group("gloo", f"file://{tempfile.mkdtemp()}/a", rank=0, world_size=1)
        class Job:
            def __init__(self):
                self.net = torch.nn.parallel.DistributedDataParallel(build())
                self.net.register_comm_hook(self, lambda state, bucket: None)  # -
                self.net.register_comm_hook(weakref.proxy(self), lambda state, bucket: None)  # +
        def trial(i):
            result = score(Job().net.module)
            gc.collect()
            return result
        """,
    ),
    "`optimizer.state[*]`": Remedy(
        "\n    for old_ in optimizer.state.keys() - used_:\n        del optimizer.state[old_]",
        """
        optimizer = torch.optim.Adam([build().weight])
        def trial(i):
            weight = optimizer.param_groups[0]["params"][0] = build().weight
            used_ = {p for group in optimizer.param_groups for p in group['params']}  # +
            for old_ in optimizer.state.keys() - used_:  # +
                del optimizer.state[old_]  # +
            weight.sum().backward()
            optimizer.step()
            return weight.sum().item()
        """,
    ),
    "`logging`": Remedy(
        "str() of each argument",
        """
        logger, handler = logging.getLogger("job"), logging.handlers.BufferingHandler(99)
        logger.addHandler(handler)
        def trial(i):
            logger.error("%s failed", build())  # -
            logger.error("%s failed", str(build()))  # +
            return [record.getMessage() for record in handler.buffer]
        """,
    ),
    "Python, IPython, pytest": Remedy(
        "\n    import sys, traceback\n    traceback.clear_frames(sys.last_traceback)\n    for",
        """
        import code
        def fail():
            model = build()
            print(score(model))
            raise MemoryError
        def trial(i):
            code.InteractiveInterpreter(globals()).runsource("fail()")
            import sys, traceback  # +
            traceback.clear_frames(sys.last_traceback)  # +
            for frame, line in traceback.walk_tb(sys.last_traceback): frame.f_locals  # +
        """,
        "late",
    ),
}

# No rows of the manual, but ways of writing that have misled the search or the edits.
IDIOMS = {
    "a cache that is already cleared, but too late": Remedy(
        "piles up before your call at",
        """
        @functools.cache
        def load(i):
            return build()
        def trial(i):
            result = score(load(i))
            load.cache_clear()  # +
            if i > 99: load.cache_clear()
            return result
        """,
    ),
    "an average meter": Remedy(
        "`self.sum` keeps",
        """
        class Meter:
            sum = count = 0
            def update(self, value, count=1):
                self.sum += value * count
                self.count += count
                self.mean = self.sum / self.count
        model, losses, times = build(), Meter(), Meter()
        def trial(i):
            losses.update(model(torch.randn(512, 1024)).mean(), 512)
            times.update(0.5)
            return float(losses.mean), times.mean
        """,
    ),
    "a sum in main(), beside the latest loss": Remedy(
        "`total` keeps",
        """
        model = build()
        def trial(i):
            return model(torch.randn(512, 1024)).mean()
        def main():
            total = 0
            for i in range(4):
                loss = trial(i)
                total += loss
            print(total.item())
        for _ in range(1):
            main()
        """,
    ),
    "meters that are made in a loop": Remedy(
        "`self.sum` keeps",
        """
        class Meter:
            sum = 0
            def update(self, value, count):
                self.sum += value * count
        model, meters = build(), {name: Meter() for name in ("loss", "rate")}
        def trial(i):
            for name, value in {"loss": model(torch.randn(512, 1024)).mean(), "rate": 1}.items():
                meters[name].update(value, 2)
            return [float(meter.sum) for meter in meters.values()]
        """,
    ),
    "a state that is carried through an evaluation": Remedy(
        "`hidden` keeps",
        """
        def trial():
            rnn, hidden, total = torch.nn.LSTM(32, 64), None, 0
            for _ in range(150):
                output, hidden = rnn(torch.randn(2, 64, 32), hidden)
                total += output.mean().item()
            return total
        for _ in range(1):
            print(trial())
        """,
    ),
    "a buffer that is replaced by a larger one": Remedy(
        "What `gathered` holds gets larger",
        """
        def trial():
            model, gathered = torch.nn.Linear(8, 512).requires_grad_(False), torch.ones(0)
            for _ in range(150):
                output = model(torch.randn(16, 8))
                gathered = torch.cat((gathered, output))  # -
                gathered = torch.cat((gathered, output.argmax(1)))  # +
            return len(gathered)
        for _ in range(1):
            print(trial())
        """,
    ),
    "a library that differentiates and leaves no gradient": Remedy(
        "Unless it is differentiated later",
        """
        from torch.func import jacrev as derive
        class Output:
            def __init__(self, value):
                self.value = value
        model, outputs = build(), []
        def trial(i):
            derive(torch.sin)(torch.ones(1))
            outputs.append(Output(model(torch.randn(512, 1024)).mean()))  # -
            outputs.append(Output(model(torch.randn(512, 1024)).mean().detach()))  # +
            return outputs[-1].value.item()
        """,
    ),
}

LIGHTNING = """
        import lightning
        class Net(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.layer, self.outputs = build(), []
            def validation_step(self, batch):
                self.outputs.append(self.layer(batch))
            def on_validation_epoch_end(self):
                print(self.outputs[-1].sum().item())
                CLEAR
        rows = torch.utils.data.DataLoader(torch.randn(1024, 1024), 1024)
        def validate(net):
            options = dict(accelerator="cpu", logger=False, enable_progress_bar=False)
            lightning.Trainer(**options).validate(net, rows, verbose=False)
"""

IN_LIBRARIES = {
    "accelerate": Remedy(
        "before each new model",
        """
        import accelerate
        accelerator = accelerate.Accelerator(cpu=True)
        def trial(i):
            model = accelerator.prepare(build())
            if i == 1:
                raise MemoryError
            accelerator.save_state(f"checkpoint-{i}", safe_serialization=False)
            return score(model)
        for i in range(5):
            try:
                print(trial(i))
            except MemoryError:
                pass
        """,
    ),
    "accelerate, within a training": Remedy(
        "free_memory() is no remedy",
        """
        import accelerate
        accelerator = accelerate.Accelerator(cpu=True)
        model = accelerator.prepare(build())
        def rows():
            return torch.utils.data.DataLoader(torch.ones(512, 1024), 512)
        loader = accelerator.prepare(rows())  # +
        def trial(i):
            loader = accelerator.prepare(rows())  # -
            return [model(batch).sum().item() for batch in loader]
        """,
    ),
    "torchmetrics": Remedy(
        "\n    auroc.reset()",
        """
        import torchmetrics
        auroc = torchmetrics.AUROC(task="multiclass", num_classes=100)
        def trial(i):
            labels = torch.arange(4096) % 100
            auroc.update(torch.nn.functional.one_hot(labels, 100).float(), labels)
            result = auroc.compute().item()
            auroc.reset()  # +
            return result
        """,
    ),
    "PEFT": Remedy(
        "\n    model.unload()",
        """
        import peft
        base = torch.nn.Sequential(build())
        def trial(i):
            config = peft.LoraConfig(r=256, target_modules=["0"])
            model = peft.get_peft_model(base, config, adapter_name=f"run{i}")
            result = model(torch.ones(1024)).sum().item()
            model.unload()  # +
            return result
        """,
    ),
    "Lightning": Remedy(
        "at the end of on_validation_epoch_end()",
        LIGHTNING.replace("CLEAR", "self.outputs.clear()  # +")
        + """
        net = Net()
        def trial(i):
            validate(net)
        """,
    ),
    "Lightning's Trainer": Remedy(
        "Lightning's Trainer, its loops",
        LIGHTNING.replace("CLEAR", "pass")
        + """
        def trial(i):
            validate(Net())
        """,
        "cycle",
    ),
    "Keras": Remedy(
        "Keras's layers and models",
        """
        import keras
        def trial(i):
            model = keras.Sequential([keras.Input((1024,)), keras.layers.Dense(512)])
            return model.count_params()
        """,
        "cycle",
    ),
    "`torch.compile`": Remedy(
        "\n    torch._dynamo.reset()",
        """
        def trial(i):
            torch._dynamo.reset()  # +
            weight = build().weight.detach()
            def backend(graph, inputs):
                return lambda *args: inputs and graph(*args)
            compiled = torch.compile(lambda x: weight @ x, backend=backend, dynamic=False)
            return compiled(torch.ones(1024, i + 1)).sum().item()
        """,
    ),
    "IPython": Remedy(
        "End such a cell with a semicolon",
        """
        from IPython.core.interactiveshell import InteractiveShell
        from traitlets.config import Config
        config = Config({"HistoryManager": {"hist_file": ":memory:"}})
        shell = InteractiveShell.instance(config=config, user_ns={"build": build, "score": score})
        hook = shell.displayhook
        hook.write_output_prompt = hook.write_format_data = lambda *_: None
        shell.run_cell("def fit(): model = build(); print(score(model)); return model")
        def trial(i):
            shell.run_cell("fit()", store_history=True)  # -
            shell.run_cell("fit();", store_history=True)  # +
        """,
    ),
    "Optuna": Remedy(
        "gc_after_trial=True to optimize()",
        """
        import optuna
        def trial(attempt):
            model = build()
            print(score(model))
            raise optuna.TrialPruned
        optuna.create_study().optimize(
            trial,
            n_trials=4,
        )
        """,
        "cycle",
    ),
    "`Trainer.hyperparameter_search`": Remedy(
        "gc_after_trial=True to hyperparameter_search()",
        """
        import optuna, transformers
        def trial():
            model = build()
            print(score(model))
            raise optuna.TrialPruned
        class OwnLoop(transformers.Trainer):
            def train(self, **_):
                trial()
        options = transformers.TrainingArguments("out", use_cpu=True)
        trainer = OwnLoop(model_init=lambda: torch.nn.Linear(1, 1), args=options)
        try:
            trainer.hyperparameter_search(hp_space=lambda _: {}, n_trials=5, backend="optuna")
        except ValueError:  # No trial was completed.
            pass
        """,
        "cycle",
    ),
}
