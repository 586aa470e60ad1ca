"""Jobs with no hint and no sweep, with what the judge must say of each.

Their journals are kept in recorded/. To record those that are missing there:

PYTHONPATH=tests scripts/lib/loopback-only python3 -m command.judge.programs
"""

import io
import lzma
import tempfile
import textwrap
from contextlib import closing, redirect_stdout
from pathlib import Path

from release.record import without_this_machine
from support.forked import run_forked
from support.sweep import Sweep

RECORDED = Path(__file__).with_name("recorded")
IMPORTS = "torch,torch._dynamo,torchmetrics"

PRELUDE = """
import collections, copy, functools, gc, os, sys, threading, time, torch
from torch import nn
sys.modules["_gpuleak"].tensor_bytes(0)  # Gives this fork a journal at once, as a program has.
torch.manual_seed(0)
net = nn.Sequential(nn.Linear(64, 512), nn.ReLU(), nn.Linear(512, 512))
def rows(count=64):
    return torch.randn(count, 64)
def step(optimizer):
    optimizer.zero_grad()
    loss = net(rows()).square().mean()
    loss.backward()
    optimizer.step()
    return loss
def adam():
    return torch.optim.Adam(net.parameters())
def infer(count=64):
    with torch.no_grad():
        return net(rows(count))
"""

FOLDS = """
def fit(model, optimizer):
    for _ in range(20):
        optimizer.zero_grad()
        model(rows()).square().mean().backward()
        optimizer.step()
def main():
    models, optimizers = {}, []
    for fold in range(6):
        %s
        fit(%s)
main()
"""
CURVE = """
data, log, optimizer = torch.ones(6400, 512), [], adam()
def scaled(part):
    return part * 2
def kept():
    return part
part = data[:1].clone()
for size in range(400, 6401, 400):
    %s
    for _ in range(4):
        step(optimizer)
    print(part.mean())
"""
PART = """
class Part:
    seen = []
    def __init__(self, size):
        %s
    def mean(self):
        return self.rows.mean()
"""
COUNTED_CURVE = CURVE.replace(
    "for size in range(400, 6401, 400):", "size = 0\nwhile size < len(data):\n    size += 400"
)

# The source, and words in the holder's path.
LEAKS = {
    "regrown_by_hand": (
        CURVE % "new = torch.empty(size, 512); new[: len(part)] = part; part = new; del new",
        ["part"],
    ),
    "regrown_through_a_function": (CURVE % "part = torch.cat([kept(), data[:size:16]])", ["part"]),
    "rebuilt_from_a_growing_list": (
        CURVE % "log.extend([1.0] * 400); part = torch.tensor(log[:size])[:, None] * data[0]",
        ["part"],
    ),
    "rebuilt_from_what_a_function_fills": (
        "def note(items):\n    items.extend([1.0] * 400)\n"
        + CURVE % "note(log); part = torch.tensor(log[:size])[:, None] * data[0]",
        ["part"],
    ),
    "rebuilt_from_an_item_that_grows": (
        "lists = {0: []}\n"
        + CURVE % "seen = lists[0]\n    seen.extend([size % 7] * 400)\n    part = data[seen]",
        ["part"],
    ),
    "rebuilt_from_a_part_of_what_grows": (
        "lists = {0: []}\nseen = lists[0]\n"
        + CURVE % "lists[0].extend([7] * 400); part = data[seen + [size - 1]]",
        ["part"],
    ),
    "rebuilt_from_the_owner_of_what_grows": (
        "seen = []\nlists = {0: seen}\n"
        + CURVE % "seen.extend([7] * 400); part = data[lists[0] + [size - 1]]",
        ["part"],
    ),
    "rebuilt_from_a_growing_list_under_a_counter": (
        COUNTED_CURVE % "log.extend([7] * 400); part = data[log[:size]]",
        ["part"],
    ),
    "rebuilt_from_a_list_of_its_class": (
        PART % "self.seen.extend([7] * 400); self.rows = data[self.seen[:size]]"
        + CURVE % "part = Part(size)",
        ["part"],
    ),
    "rebuilt_from_the_object_before_it": (
        PART % "self.rows = data.new_ones(len(part.rows) + 400 if size > 400 else 400, 512)"
        + CURVE % "part = Part(size)",
        ["part"],
    ),
    "rebuilt_from_what_a_library_fills": (
        "import heapq\n"
        + CURVE % "[heapq.heappush(log, 7) for _ in range(400)]; part = data[log] / size",
        ["part"],
    ),
    "only_scaled_by_a_counter": (
        "rounds = (range(400 * number) for number in range(1, 99))\n"
        + COUNTED_CURVE % "part = data[list(next(rounds))] / size",
        ["part"],
    ),
    "counted_by_what_grows": (
        COUNTED_CURVE % "log.extend([7] * 400); size = len(log); part = data[:size].clone()",
        ["part"],
    ),
    "models_kept_as_a_teacher_goes": (
        "teacher = [nn.Linear(2048, 2048)]\n"
        + FOLDS
        % (
            "models[fold] = copy.deepcopy(net); fold == 2 and teacher.clear()",
            "models[fold], torch.optim.Adam(models[fold].parameters())",
        ),
        ["models"],
    ),
    "sized_by_a_function": (
        "def count():\n    return len(log)\n"
        + CURVE % "log.extend([1.0] * 400); part = data[:size].new_ones(count(), 512)",
        ["part"],
    ),
    "optimizers_of_plain_tensors": (
        """
        log = []
        for _ in range(12):
            delta = torch.zeros(4096, 64, requires_grad=True)
            log.append(torch.optim.Adam([delta]))
            for _ in range(3):
                net[0](delta).sum().backward()
                log[-1].step()
        """,
        ["log"],
    ),
    "pickled_with_their_optimizers": (
        """
        import pickle
        optimizer, pool = adam(), []
        for _ in range(12):
            for _ in range(5):
                step(optimizer)
            pool.append(pickle.loads(pickle.dumps((net, optimizer))))
        """,
        ["pool"],
    ),
    "a_long_training_and_a_short_one": (
        """
        optimizer = adam()
        def train(steps):
            outputs = []
            for _ in range(steps):
                step(optimizer)
                outputs.append(torch.ones(64, 512))
        train(120)
        train(25)
        for _ in range(30):
            infer()
        """,
        ["outputs"],
    ),
    "an_optimizer_in_each_epoch": (
        FOLDS % ("optimizers.append(adam())", "net, optimizers[-1]"),
        ["optimizers"],
    ),
    "a_model_in_each_fold": (
        FOLDS
        % (
            "models[fold] = copy.deepcopy(net)",
            "models[fold], torch.optim.Adam(models[fold].parameters())",
        ),
        ["models"],
    ),
    "state_lent_to_a_failed_pass": (
        """
        class Cell(nn.Linear):
            def forward(self, state, is_full):
                if is_full:
                    raise MemoryError
                return super().forward(state).tanh()
        def main():
            cell, state = Cell(64, 64), rows(4096)
            for number in range(41):
                state = cell(state, number == 40)
        try:
            main()
        except MemoryError as error:
            sys.last_traceback = error.__traceback__
        """,
        ["state"],
    ),
    "many_small_tensors": (
        """
        optimizer, crumbs = adam(), []
        for _ in range(100):
            step(optimizer)
            crumbs += [torch.empty(1024) for _ in range(60)]
        """,
        ["crumbs"],
    ),
    "owner_ends_as_garbage": (
        """
        class Job:
            def __init__(self):
                self.results, self.itself = [], self
        def main():
            job = Job()
            for _ in range(60):
                job.results.append(infer())
        gc.disable()
        main()
        """,
        ["results"],
    ),
    "local_of_main": (
        """
        def main():
            optimizer, history = adam(), []
            for _ in range(60):
                step(optimizer)
                history.append(net(rows()).square().mean())
        main()
        """,
        ["history", "grad_fn"],
    ),
    "training_then_testing": (
        """
        def train():
            optimizer, history = adam(), []
            for _ in range(40):
                step(optimizer)
                history.append(infer())
        train()
        for _ in range(400):
            infer()
        """,
        ["history"],
    ),
    "running_total": (
        """
        total = 0
        for _ in range(40):
            total += net(rows()).square().mean()
        """,
        ["total", "grad_fn"],
    ),
    "concatenated": (
        """
        scores = infer()
        for _ in range(60):
            scores = torch.cat([scores, infer()])
        """,
        ["scores"],
    ),
    "a_copy_in_each_epoch": (
        """
        optimizer, snapshots = adam(), []
        for epoch in range(6):
            for _ in range(15):
                step(optimizer)
            snapshots.append(copy.deepcopy(net.state_dict()))
        """,
        ["snapshots"],
    ),
    "quiet_start": (
        """
        optimizer, late = adam(), []
        for number in range(200):
            step(optimizer)
            if number > 160:
                late.append(infer())
        """,
        ["late"],
    ),
    "under_epoch_outputs": (
        """
        outputs, samples = [], []
        for epoch in range(4):
            for _ in range(30):
                outputs.append(infer(256))
                samples.append(infer(16))
            outputs.clear()
        """,
        ["samples"],
    ),
    "bound_that_does_not_fit": (
        """
        recent = collections.deque(maxlen=10**9)
        for _ in range(60):
            recent.append(infer())
        """,
        ["recent"],
    ),
    "metric": (
        """
        import torchmetrics
        optimizer, metric = adam(), torchmetrics.AUROC(task="multiclass", num_classes=512)
        for _ in range(40):
            step(optimizer)
            metric.update(infer(), torch.randint(512, (64,)))
        """,
        ["metric"],
    ),
    "worker_thread_and_os_exit": (
        """
        def serve():
            replies = {}
            for number in range(300):
                replies[number] = infer()
                time.sleep(0.002)
        worker = threading.Thread(target=serve)
        worker.start()
        worker.join()
        os._exit(0)
        """,
        ["replies"],
    ),
    "asyncio": (
        """
        import asyncio
        async def main():
            answers = []
            async def answer():
                answers.append(infer())
            for _ in range(60):
                await asyncio.create_task(answer())
        asyncio.run(main())
        """,
        ["answers"],
    ),
    "unread_after_a_long_training": (
        """
        optimizer = adam()
        for _ in range(600):
            step(optimizer)
        outputs = [infer(256) for _ in range(20)]
        """,
        ["outputs"],
    ),
    "named_like_a_kv_cache": (
        """
        past_key_values = infer()
        for count in range(16, 800, 16):
            infer(count)
            past_key_values = torch.cat([past_key_values, infer()])
        """,
        ["past_key_values"],
    ),
    "read_but_beside_a_training": (
        """
        optimizer, samples = adam(), []
        for _ in range(60):
            step(optimizer)
            samples.append(infer())
        print(torch.cat(samples).shape, torch.cat(samples).sum() * 0)
        """,
        ["samples"],
    ),
    "result_of_views": (
        """
        firsts = [infer(256)[0] for _ in range(60)]
        torch.stack(firsts).mean()
        """,
        ["firsts"],
    ),
    "result_with_its_graph": (
        """
        losses = [net(rows()).mean() for _ in range(60)]
        torch.stack(losses).mean().item()
        """,
        ["losses", "grad_fn"],
    ),
    "server_that_looks_up": (
        """
        replies = {}
        for key in range(200):
            replies[key] = infer()
            replies[key // 2].sum()
        """,
        ["replies"],
    ),
    "item_of_a_deque_grows": (
        """
        recent = collections.deque([[]], maxlen=2)
        for _ in range(100):
            recent[0].append(infer())
        """,
        ["recent"],
    ),
    "running_total_with_no_model": (
        """
        weight = torch.ones(64, 512, requires_grad=True)
        def validate():
            total = 0
            for _ in range(60):
                total += (rows() @ weight).relu().mean()
            return total.item()
        validate()
        """,
        ["total", "grad_fn"],
    ),
    "server_with_no_model": (
        """
        def serve():
            replies = {}
            for key in range(100):
                replies[key] = rows(512)
                replies[key // 2].sum()
        serve()
        """,
        ["replies"],
    ),
    "buffer_that_the_work_grows_with": (
        """
        class Bank(nn.Module):
            def forward(self, features):
                earlier = self.seen
                self.register_buffer("seen", torch.cat([self.seen, features.detach()]))
                return features @ earlier.T
        bank, optimizer = Bank(), adam()
        bank.register_buffer("seen", infer())
        for _ in range(60):
            bank(net(rows())).mean().backward()
            optimizer.step()
        """,
        ["bank", "seen"],
    ),
    "only_its_size_is_logged": (
        """
        replies = {}
        for key in range(60):
            replies[key] = infer()
            sum(reply.numel() for reply in replies.values())
        """,
        ["replies"],
    ),
    "takes_over_from_a_result": (
        """
        def main():
            gallery, spare = [], []
            for number in range(1200):
                features = infer(16)
                if number < 100:
                    gallery.append(features)
                else:
                    spare.append(features)
            return gallery
        main()
        """,
        ["spare"],
    ),
    "a_module_for_each_user": (
        """
        heads = nn.ModuleDict()
        for user in map(str, range(60)):
            heads[user] = nn.Linear(512, 64)
            heads[user](infer())
        """,
        ["heads"],
    ),
    "chain_behind_a_deque": (
        """
        cell, states = nn.GRUCell(64, 128), collections.deque([None], maxlen=30)
        for _ in range(200):
            states.append(cell(rows(), states[-1]))
        """,
        ["states"],
    ),
    "read_but_kept_through_a_training": (
        """
        optimizer, outputs = adam(), []
        for epoch in range(2):
            for _ in range(20):
                step(optimizer)
            for _ in range(30):
                outputs.append(infer())
            torch.cat(outputs).mean()
        """,
        ["outputs"],
    ),
    "threads_that_wait_for_ever": (
        """
        never = threading.Event()
        def answer(scores):
            never.wait()
            scores.sum()
        for _ in range(60):
            threading.Thread(target=lambda: answer(infer()), daemon=True).start()
            time.sleep(0.02)
        """,
        ["scores"],
    ),
    "workers_that_end_one_by_one": (
        """
        outputs = {last: [] for last in (60, 66, 72)}
        for number in range(73):
            for last in outputs:
                outputs[last].append(infer())
            outputs.pop(number, None)
        """,
        ["outputs"],
    ),
    "concatenated_by_a_worker": (
        """
        def work():
            optimizer, scores = adam(), torch.zeros(0)
            for number in range(200):
                step(optimizer)
                if number >= 120:
                    scores = torch.cat([scores, torch.ones(1 << 17)])
        worker = threading.Thread(target=work)
        worker.start()
        worker.join()
        """,
        ["scores"],
    ),
    "failed_search": (
        """
        import gpuleak._holders.search
        gpuleak._holders.search.find_holders.__kwdefaults__["seconds"] = 0
        kept = [infer() for _ in range(60)]
        """,
        ["unknown"],
    ),
}

GARBAGE = """
    class Session:
        def __init__(self):
            self.itself, self.state = self, infer(256)
    gc.disable()
    optimizer, table = adam(), {}
    for number in range(STEPS):
        step(optimizer)
        table["latest"] = Session()
        if number % 50 == 49:
            gc.collect(0)
"""
CYCLES = {
    f"garbage_for_{steps}_steps": (GARBAGE.replace("STEPS", str(steps)), ["Session"])
    for steps in (100, 101, 125, 149)
}

# The source, and words in the reason for which its largest finding is bounded.
HEALTHY = {
    "learning_curve": (CURVE % "part = data[:size].clone()", "its loop asks for"),
    "learning_curve_by_a_counter": (
        COUNTED_CURVE % "part = data[:size].clone()",
        "its loop asks for",
    ),
    "learning_curve_in_an_object": (
        PART % "self.count = size; self.rows = data[: self.count].clone()"
        + CURVE % "part = Part(size)",
        "its loop asks for",
    ),
    "learning_curve_beside_a_log": (
        "parts = {0: torch.ones(6400, 512), 1: []}\nsource = parts[0]\n"
        + CURVE % "parts[1].append(size); part = source[:size].clone()",
        "its loop asks for",
    ),
    "learning_curve_shuffled_and_mended": (
        "order, options = [], {}\norder.extend(range(6400))\n"
        + CURVE % "part = data[torch.tensor(order[:size], **options)]\n    part[part < 0] = 0",
        "its loop asks for",
    ),
    "learning_curve_until_a_break": (
        COUNTED_CURVE.replace("size < len(data)", "True")
        % "if size - 1 >= len(data):\n        break\n    part = data[:size].clone()",
        "its loop asks for",
    ),
    "models_of_which_the_best_is_copied": (
        """
        models = [nn.Sequential(nn.Linear(512, 1024), nn.Linear(1024, 512)) for _ in range(6)]
        optimizers = [torch.optim.Adam(model.parameters()) for model in models]
        for model, optimizer in zip(models, optimizers):
            for _ in range(12):
                optimizer.zero_grad()
                model(torch.ones(16, 512)).square().mean().backward()
                optimizer.step()
            best = copy.deepcopy(model)
        """,
        "the number of weights",
    ),
    "models_that_each_get_a_new_head": (
        FOLDS.replace("{}, []", "[copy.deepcopy(net) for _ in range(6)], []")
        % (
            "models[fold][2] = nn.Linear(512, 512)",
            "models[fold], torch.optim.Adam(models[fold].parameters())",
        ),
        "the number of weights",
    ),
    "learning_curve_joined_and_mended": (
        CURVE % "part = torch.cat([data[:size], data[:9]])\n    part[part < 0] = 0",
        "its loop asks for",
    ),
    "models_made_before_their_runs": (
        FOLDS.replace("{}, []", "[copy.deepcopy(net) for _ in range(6)], []")
        % ("pass", "models[fold], torch.optim.Adam(models[fold].parameters())"),
        "the number of weights",
    ),
    "learning_curve_by_steps": (
        CURVE % "count = size - 1\n    part = data[:count]\n    part = scaled(part)",
        "its loop asks for",
    ),
    "models_made_before_their_folds": (
        FOLDS.replace("{}, []", "[copy.deepcopy(net) for _ in range(6)], []\n    %s")
        % (
            "optimizers = [torch.optim.Adam(model.parameters()) for model in models]",
            "pass",
            "models[fold], optimizers[fold]",
        ),
        "the number of weights",
    ),
    "one_large_batch_after_a_training": (
        """
        class Images(torch.utils.data.Dataset):
            transform = nn.Sequential(nn.Tanh(), nn.Tanh())
            def __len__(self):
                return 1500
            def __getitem__(self, index):
                return self.transform(torch.ones(1024)), index
        optimizer = adam()
        for _ in range(12):
            step(optimizer)
        images, _ = next(iter(torch.utils.data.DataLoader(Images(), batch_size=1500)))
        for _ in range(10):
            infer()
        """,
        "a result",
    ),
    "a_long_evaluation_and_a_short_one": (
        """
        def evaluate(count):
            scores = []
            for _ in range(count):
                scores.append(net(rows()).square().mean())
            return sum(scores).item()
        evaluate(90)
        evaluate(30)
        infer()
        """,
        "emptied it before",
    ),
    "few_steps_of_a_deep_model": (
        """
        class Block(nn.Module):
            def __init__(self):
                super().__init__()
                self.norm = nn.LayerNorm(128)
                self.up, self.down = nn.Linear(128, 384), nn.Linear(384, 128)
            def forward(self, x):
                return x + self.down(nn.functional.gelu(self.up(self.norm(x))))
        model = nn.Sequential(nn.Linear(128, 128), Block(), Block(), Block(), nn.Linear(128, 4096))
        optimizer = torch.optim.AdamW(model.parameters(), 1e-4)
        for _ in range(3):
            x = torch.randn(2048, 128)
            out = model(x)
            loss = out.square().mean()
            loss.backward()
            optimizer.step()
            optimizer.zero_grad(set_to_none=False)
        """,
        "",
    ),
    "searched_as_it_is_regrown": (
        """
        project = nn.Linear(512, 1536)
        @torch.no_grad()
        def decode(length):
            token = torch.randn(8, 1, 512)
            keys = values = torch.empty(8, 0, 512)
            for _ in range(length):
                query, key, value = project(token).chunk(3, -1)
                keys = torch.cat([keys, key], 1)
                values = torch.cat([values, value], 1)
                token = nn.functional.scaled_dot_product_attention(query, keys, values)
            return token.sum().item()
        decode(400)
        """,
        "",
    ),
    "called_once": (
        """
        model = nn.Sequential(*(nn.Sequential(nn.Linear(64, 64), nn.Tanh()) for _ in range(8)))
        out = model(rows(4096))
        """,
        "one forward pass",
    ),
    "killed_in_its_first_pass": (
        """
        class Last(nn.Module):
            def forward(self, x):
                os._exit(0)
        layers = [part for _ in range(80) for part in (nn.Linear(64, 64), nn.Tanh())]
        for _ in range(9):
            nn.Sequential(*layers, Last())(rows(2048))
        """,
        "one forward pass",
    ),
    "failed_in_its_first_pass": (
        """
        class Full(nn.Module):
            def forward(self, x):
                raise MemoryError
        layers = [part for _ in range(40) for part in (nn.Linear(64, 64), nn.Tanh())]
        try:
            for _ in range(9):
                nn.Sequential(*layers, Full())(rows(4096))
        except MemoryError as error:
            sys.last_traceback = error.__traceback__
        """,
        "one forward pass",
    ),
    "output_with_its_graph": (
        """
        model = nn.Sequential(nn.Embedding(256, 8), nn.Linear(8, 1024))
        for length in range(8, 200, 2):
            logits = model(torch.zeros(8, length, dtype=torch.long))
        """,
        "",
    ),
    "in_a_function": (
        "def main():\n    o = adam()\n    [step(o).item() for _ in range(40)]\nmain()",
        "",
    ),
    "only_built": ("model = nn.Sequential(*[nn.Linear(256, 256) for _ in range(40)])", ""),
    "one_deep_pass": (
        """
        layer = nn.TransformerEncoderLayer(64, 2, 256)
        model = nn.Sequential(nn.Embedding(9, 64), nn.LayerNorm(64), nn.Linear(64, 64),
                              nn.TransformerEncoder(layer, 12, enable_nested_tensor=False))
        output = model(torch.ones(64, 8, dtype=torch.long))
        """,
        "",
    ),
    "data_loaded_first": (
        """
        data = [torch.randn(64, 64) for _ in range(3000)]
        for batch in data[:20]:
            net(batch).sum().backward()
        """,
        "",
    ),
    "saved_at_the_end": (
        """
        for _ in range(60):
            infer()
        copies = [net[2].weight.clone() for _ in range(30)]
        torch.save(copies, os.devnull)
        """,
        "",
    ),
    "filling_deque": (
        "replay = collections.deque(maxlen=500)\nfor _ in range(80):\n    replay.append(infer())",
        "a deque of at most 500",
    ),
    "filling_cache": (
        """
        embed = functools.lru_cache(maxsize=100)(lambda key: infer())
        for key in range(80):
            embed(key)
        """,
        "a cache of at most 100",
    ),
    "ring_by_hand": (
        """
        ring = []
        for _ in range(100):
            ring.append(infer())
            del ring[:-70]
        """,
        "",
    ),
    "epoch_outputs": (
        """
        for epoch in range(3):
            outputs = []
            for _ in range(40):
                outputs.append(infer())
        """,
        "",
    ),
    "unfreezing": (
        """
        net = nn.Sequential(nn.Linear(64, 512), *[nn.Linear(512, 512) for _ in range(8)])
        optimizer = adam()
        net.requires_grad_(False)
        for layer in reversed(net):
            layer.requires_grad_(True)
            for _ in range(5):
                step(optimizer)
        """,
        "",
    ),
    "longer_inputs": (
        "for count in range(16, 1600, 16):\n    logits = infer(count)",
        "the work in hand",
    ),
    "generation": (
        """
        class Attention(nn.Module):
            seen = torch.zeros(1, 8192)
            def forward(self, token):
                self.seen = torch.cat([self.seen, token])
                scores = (token @ self.seen.T).softmax(1)
                return scores @ self.seen
        model, token = Attention(), torch.ones(1, 8192)
        for _ in range(300):
            token = model(token)
        """,
        "a result",
    ),
    "test_outputs_after_training": (
        """
        optimizer = adam()
        for _ in range(40):
            step(optimizer)
        outputs = [infer() for _ in range(60)]
        torch.cat(outputs).mean()
        """,
        "a result",
    ),
    "evaluated_once": (
        """
        def evaluate():
            scores = []
            for _ in range(60):
                scores.append(infer())
            return torch.cat(scores).argmax(1)
        evaluate()
        """,
        "a result",
    ),
    "concatenated_and_read": (
        """
        scores = infer()
        for _ in range(60):
            scores = torch.cat([scores, infer()])
        scores.argmax(1)
        """,
        "a result",
    ),
    "saved_by_name": (
        """
        outputs = {}
        for name in range(60):
            outputs[name] = infer()
        for name in list(range(60)):
            outputs[name].numpy().sum()
        """,
        "a result",
    ),
    "long_last_episode": (
        """
        optimizer, losses = adam(), []
        for length in (4, 6, 5, 9, 8, 60):
            for _ in range(length):
                losses.append(net(rows()).mean())
            torch.stack(losses).sum().backward()
            optimizer.step()
            del losses[:]
        """,
        "",
    ),
    "scratch_that_is_deleted": (
        """
        scratch = []
        for _ in range(12):
            scratch.append(torch.ones(1 << 20) * 2)
        del scratch
        torch.ones(1 << 20)
        """,
        "",
    ),
    "deleted_model": (
        """
        optimizer = adam()
        step(optimizer).item()
        del net
        gc.disable()
        ring = [torch.ones(1 << 20)]
        ring.append(ring)
        del ring
        """,
        "",
    ),
    "a_full_bank_beside_each_epochs_lists": (
        """
        optimizer, bank = adam(), []
        def epoch():
            positives, negatives = [], []
            for i in range(30):
                step(optimizer)
                features = torch.ones(256, 512)
                if len(bank) < 14 and i % 6 == 0:
                    bank.append(features)
                elif i % 3 < 2:
                    (positives, negatives)[i % 3].append(features)
            print(torch.stack(positives + negatives + bank).mean())
        for _ in range(30):
            epoch()
        """,
        "",
    ),
    "trimmed_to_its_newer_half": (
        """
        optimizer, recent = adam(), []
        for i in range(300):
            step(optimizer)
            recent.append(torch.ones(256, 512))
            if len(recent) > 40:
                recent = recent[-20:]
            print(recent[i % len(recent)].sum())
        """,
        "",
    ),
}

SCRIPTS = {
    name: PRELUDE + textwrap.dedent(source)
    for name, (source, _) in (LEAKS | CYCLES | HEALTHY).items()
}
SCRIPTS["forked_server"] = (
    "".join(line for line in SCRIPTS["local_of_main"].splitlines(True) if "_gpuleak" not in line)
    .replace("adam(), []", "None, []")
    .replace("step(optimizer)\n", "pass\n")
)


LEAKS["forked_server"] = LEAKS["local_of_main"]


def run(folder, names):
    with closing(Sweep(folder)) as sweep:
        sweep.env["OMP_NUM_THREADS"] = "1"
        return run_forked(sweep, IMPORTS, {name: SCRIPTS[name] for name in names})


def check(name, outcome):
    gating = [finding for finding in outcome.report["findings"] if finding["gates"]]
    if name in HEALTHY:
        assert outcome.exit_code == 0, outcome
        reasons = " ".join(f.get("bounded_by", "") for f in outcome.findings("kept"))
        assert HEALTHY[name][1] in reasons, outcome
        return
    verdict = "leak" if name in LEAKS else "cycle"
    within_run = len(outcome.report["runs"]) < 2
    assert [(f["verdict"], f["within_run"]) for f in gating] == [(verdict, within_run)], outcome
    path = " ".join(gating[0]["held_by"])
    assert all(word in path for word in (LEAKS | CYCLES)[name][1]), outcome


def record_those_missing():
    RECORDED.mkdir(exist_ok=True)
    names = [name for name in SCRIPTS if not (RECORDED / f"{name}.jsonl.xz").exists()]
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(io.StringIO()):
        for name, outcome in run(Path(folder), names).items():
            (journal,) = outcome.out.glob("*.jsonl")
            text = without_this_machine(journal.read_text(), folder)
            (RECORDED / f"{name}.jsonl.xz").write_bytes(lzma.compress(text.encode()))


if __name__ == "__main__":
    record_those_missing()
