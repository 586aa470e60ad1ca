"""What is made of awkward source: the line that is named, and the edit, or that there is none.

A line that ends in `#>` is the storing one. A comment has the line after its edit.
"""

import json
import re
import textwrap

from support.paths import PYTHON_FOLDER

HEAD = """import collections, torch
weight = torch.ones(256, requires_grad=True)
def forward():
    return (torch.ones(256, 256) * weight).sum()
"""
CASES = {
    "a helper of several collections is edited where it is called": """
        class Meter:
            total = 0
            def update(self, value, count):
                self.total += value * count  #>
        losses, times = Meter(), Meter()
        for _ in range(9):
            losses.update(forward(), len(weight))  # losses.update(forward().detach(), len(weight))
            times.update(0.5, 1)
        """,
    "a value that is not always a tensor": """
        log = collections.defaultdict(list)
        for _ in range(9):
            for k, v in {"loss": forward(), "rate": 0.1}.items():
                log[k].append(v)  #> log[k].append(v.detach() if torch.is_tensor(v) else v)
        """,
    "a sum that may have stayed a number": """
        total = 0
        for count in range(9):
            loss = 0
            for _ in range(count):
                loss += forward()
            total += loss  #> total += loss.detach() if torch.is_tensor(loss) else loss
        del loss
        """,
    "a function that may give a number": """
        def score(count):
            return forward() if count < 99 else 0.0
        total = 0
        for count in range(9):
            total += score(count)  #> if torch.is_tensor(total):
        """,
    "a tensor whose items are assigned": """
        losses = torch.zeros(9)
        for at in range(9):
            losses[at] = forward()  #> losses[at] = forward().detach()
        """,
    "a tensor that is added to in place": """
        mean = torch.zeros(())
        for _ in range(9):
            mean.mul_(0.9).add_(forward())  #> mean.mul_(0.9).add_(forward().detach())
        """,
    "a state that is unpacked": """
        def cell(state):
            return forward(), state + forward()
        state = 0
        for _ in range(9):
            output, state = cell(state)  #> state = state.detach()
        """,
    "a dict that is made elsewhere": """
        def step():
            return {"loss": forward(), "rate": 0.1}  # {"loss": forward().detach(), "rate": 0.1}
        kept = []
        for _ in range(9):
            kept.append(step())  #>
        """,
    "a hook": """
        kept, layer = [], torch.nn.Identity()
        layer.register_forward_hook(lambda *x: kept.append(x[2]))  #> x[2].detach() if torch
        for _ in range(9):
            layer(forward())
        """,
    "another object's attribute of the same name": """
        class Other:
            def add(self, value):
                self.kept.append(value)
        class Job:
            kept = []
            def run(self):
                self.kept.append(forward())  #> self.kept.append(forward().detach())
        for _ in range(9):
            Job().run()
        """,
    "a list inside a submodule": """
        class Probe(torch.nn.Module):
            def forward(self, x):
                self.few.append(torch.ones(1))
                self.seen.append(x)  #> x.detach() if torch.is_tensor(x) else x
        net = torch.nn.Sequential(torch.nn.Identity(), Probe())
        net[1].few, net[1].seen = [], []
        for _ in range(9):
            net(forward())
        """,
    "a policy gradient": """
        class Policy:
            def act(self):
                self.saved.append(forward())  #>
        def finish(policy):
            terms = [-each * 2 for each in policy.saved]
            torch.stack(terms).sum().float().backward()
        policy = Policy()
        policy.saved = []
        for _ in range(9):
            policy.act()
        """,
    "a sum that is returned to a library": """
        class Net(torch.nn.Module):
            total = 0
            def training_step(self):
                self.total = self.total + forward()  #>
                return self.total
        net = Net()
        weight.sum().backward()
        for _ in range(9):
            getattr(net, "training_step")()
        """,
    "a sum that a library learns from": """
        def finish(learner):
            learner.adapt(total)
        total = 0
        weight.sum().backward()
        for _ in range(9):
            total += forward()  #>
        """,
    "a view whose base is written to afterwards": """
        rows = []
        for _ in range(9):
            whole = torch.ones(256, 256)
            rows.append(whole[0])  #>
            whole.mul_(2)
        """,
    "a call whose result the source does not show": """
        kept, steps = [], {"a": forward}
        for _ in range(9):
            kept.append(steps["a"]())  #> (lambda v: v.detach() if torch.is_tensor(v) else v)(steps
        """,
    "a property is evaluated only once": """
        class Posterior:
            @property
            def sample(self):
                return [forward()][0]
        kept, it = [], Posterior()
        for _ in range(9):
            kept.append(it.sample)  #> else v)(it.sample))
        """,
    "so is an item of the user's class": """
        class Samples:
            def __getitem__(self, _):
                return forward()
        kept, it = [], Samples()
        for at in range(9):
            kept.append(it[at])  #> else v)(it[at]))
        """,
    "a meter's attribute has the name of a tensor's method": """
        class Meter:
            sum = 0
        meter = Meter()
        for _ in range(9):
            meter.sum += forward()  #> meter.sum += forward().detach()
            [weight][0].sum()
        """,
    "helpers of the standard library": """
        import random
        kept = []
        for _ in range(9):
            kept.append(forward())  #> kept.append(forward().detach())
        random.shuffle(kept)
        list(map(float, random.sample(kept, 2))), kept.index(min(kept)), type(kept[0])
        """,
    "records that NumPy hands back": """
        import numpy
        def learn():
            sum(row["loss"] for row in numpy.random.choice(kept, 3)).backward()
        kept = []
        for _ in range(9):
            kept.append({"loss": forward()})  #>
        """,
    "a tensor whose items are assigned, and whose graph is asked about": """
        losses = [torch.zeros(9)][0]
        for at in range(9):
            losses[at] = forward()  #>
        losses.requires_grad
        """,
    "a tensor that is reshaped under its first name": """
        kept = []
        for _ in range(9):
            loss = forward()
            kept.append(loss)  #>
            loss.unsqueeze_(0)
        """,
    "or is given other data": """
        kept = []
        for _ in range(9):
            loss = forward()
            kept.append(loss)  #>
            loss.data = loss.data.clamp(0, 1)
        """,
    "another tensor is given other data": """
        kept = []
        for _ in range(9):
            kept.append(forward())  #> kept.append(forward().detach())
            weight.data = weight.data.clamp(0, 1)
        """,
    "a view of a copy that may not have arrived": """
        rows = []
        for _ in range(9):
            rows.append(torch.ones(256, 256).to("cpu", non_blocking=True)[0])  #>
        """,
    "values that would still add up": """
        kept = []
        for _ in range(9):
            kept.append((torch.ones(256, 256) * weight).sin())  #>
        """,
    "a second holder that cannot be edited": """
        kept, other = [], []
        keep = other.append
        weight.sum().backward()
        for _ in range(9):
            loss = forward()
            kept.append(loss)  #>
            keep(loss)
        """,
    "two statements, so neither is named": """
        models = []
        for _ in range(9):
            models.append(torch.ones(256))
            models.append(torch.ones(512))
        """,
}
DRIVER = """
import gc, importlib, json, sys, torch
from gpuleak._holders import search
from gpuleak import _heap
found = {}
for name in sys.argv[1:]:
    importlib.import_module(name)
    result = _heap.quietly(search.search, None, 30, 1 << 30)[0]
    assert not result.blind_spots, result
    found[name] = result.holders[0].advice[-1]._replace(when=None)
    del sys.modules[name]
    gc.collect()
print(json.dumps(found))
"""


def expected(lines):
    stored, edits = None, {}
    for number, line in enumerate(lines, 1):
        stored = number if "  #>" in line else stored
        if after := line.replace("#>", "#").partition("  # ")[2]:
            edits[number] = after
    return stored, edits


def test_the_line_and_the_edit(sweep):
    names = {f"case_{number}": title for number, title in enumerate(CASES)}
    texts = {name: HEAD + textwrap.dedent(CASES[title]) for name, title in names.items()}
    for name, text in texts.items():
        sweep.write(f"{name}.py", text)
    outcome = sweep.plain(DRIVER, args=list(names), env={"PYTHONPATH": PYTHON_FOLDER})
    assert outcome.exit_code == 0, outcome
    faults = []
    for name, (_, text, edits, place, _) in json.loads(outcome.stdout).items():
        stored, wanted = expected(texts[name].split("\n"))
        given = {line: re.sub("  #.*", "", after) for _, line, _, after, _ in edits}
        fits = given.keys() == wanted.keys() and all(wanted[n] in given[n] for n in given)
        if not fits or (place and place[1]) != stored:
            faults.append(f"{names[name]}: {place}, {given}, {text}")
    assert not faults, "\n".join(faults)


TANGLED = """
from gpuleak._holders.advice.program import Program, UnsureError
import tangled
program = Program()
try:
    program.callers(program.mentions("apply")[0])
except UnsureError:
    print("gave up")
"""


def test_a_name_that_is_everywhere_is_given_up_on(sweep):
    """Each call may be of each method, and to try all the pairs can take minutes."""
    text = "class Step:\n    def apply(self, other):\n        other.apply(self)\n"
    sweep.write("tangled.py", text * 1500)
    outcome = sweep.plain(TANGLED, env={"PYTHONPATH": PYTHON_FOLDER})
    assert outcome.stdout == "gave up\n", outcome
