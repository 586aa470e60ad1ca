"""The search sees through PyTorch's own holders, and its paths end at what grows."""

import textwrap

from python.holders.inside_pytorch import CYCLES, LIVE

PIECE = 1 << 18
MODEL = """
    class Head(torch.nn.Linear):
        def __init__(self):
            super().__init__(256, 256, bias=False)
            self.register_buffer("seen", torch.ones(1))
    model = torch.nn.Sequential(torch.nn.Linear(256, 256, bias=False), Head())
"""


def marked(holder):
    texts = [text for text, _ in holder["held_by"]]
    joints = ["" if at == 0 or text[0] in ".[" else " → " for at, text in enumerate(texts)]
    texts[holder["cut"]] = f"«{texts[holder['cut']]}»"
    return "".join(joint + text for joint, text in zip(joints, texts, strict=True))


def test_each_has_one_holder_and_nothing_is_left_to_native_code(program):
    cases = LIVE | CYCLES
    given = [
        {"name": name, "files": {"main.py": textwrap.dedent(source)}}
        for name, (source, _) in cases.items()
    ]
    answers = program("evidence_of.py", stdin=given, torch=True)
    holders = {name: answer["looks"][-1] for name, answer in answers.items()}
    assert {
        name: [(marked(h), h["also_held_by"], h["frees_bytes"] == h["bytes"]) for h in found]
        for name, found in holders.items()
    } == {name: [(path, [], True)] for name, (_, path) in cases.items()}
    assert [name for name, answer in answers.items() if any(answer["unexplained"])] == []
    assert [name for name, (holder,) in holders.items() if holder["garbage"]] == ["output_on_ctx"]

    def earlier(name):
        return [alias["key"].partition(" from ")[0] for alias in holders[name][0]["aliases"]]

    assert earlier("topk") == ["native → Tensor"]
    assert earlier("packed_in_an_object")[0] == "cycle Box.tensor"
    assert "native → Tensor" in earlier("packed_output")
    assert "native → Job" in earlier("comm_state")
    assert earlier("changed_view") == ["native"]
    assert holders["hooked_weight"][0]["notes"][0] == "a cycle through autograd"


def test_tensors_that_no_path_leads_to_are_not_put_down_to_an_extension(sweep):
    source = """
        import torch
        capsules = []
        def trial():
            capsules.append(torch.utils.dlpack.to_dlpack(torch.ones(1 << 20)))
        for _ in range(6):
            trial()
        """
    (leak,) = sweep(source, "--run-function", "trial").findings("leak")
    assert leak["held_by"] == ["native"]
    assert "DLPack" in leak["advice"] and "destroy" not in leak["advice"]


def test_paths_into_models_and_past_importers(program):
    programs = {
        "buffer": MODEL + "    model[1].seen = new(); look()",
        "loss": MODEL + "    loss = model(torch.ones(8, 256)).sum(); look()",
        "one_object": MODEL
        + """
    import types
    job = types.SimpleNamespace(loss=model[1](torch.ones(256)).sum(), models=[[[model[1]]]])
    del model; look()
    """,
        "importer": """
    import json, types
    __loader__ = json.decoder.registry = types.SimpleNamespace(kept=[new(), new()])
    look(); del json.decoder.registry
    """,
        "importers_own": """
    import types
    __loader__ = types.SimpleNamespace(kept=[new(), new()]); look()
    """,
    }
    given = [
        {"name": name, "files": {"main.py": textwrap.dedent(source)}, "only_pieces_grow": True}
        for name, source in programs.items()
    ]
    answers = program("evidence_of.py", stdin=given, torch=True)
    holders = {name: answer["looks"][-1] for name, answer in answers.items()}
    assert {
        name: {marked(h): h["bytes"] // PIECE for h in found if h["bytes"] >= PIECE}
        for name, found in holders.items()
    } == {
        "buffer": {
            "main.model._modules[*]._buffers«['seen']» → Tensor": 1,
            "main.model._modules«[*]» → Linear": 1,
            "main.model._modules[*]«._parameters»['weight'] → Parameter": 1,
        },
        "loss": {"«main.model» → Sequential": 2},
        "one_object": {"«main.job».models[*][*][*] → Head": 1},
        "importer": {"json.decoder.registry.kept«[*]» → Tensor": 2},
        "importers_own": {"main.__loader__.kept«[*]» → Tensor": 2},
    }
    keys = {
        name: [a["key"] for h in found for a in h["aliases"]] for name, found in holders.items()
    }
    assert "main.model" in keys["buffer"]
    assert "main.loss" in keys["loss"]
    assert keys["importer"] == ["main.__loader__.kept[*]"]


def test_what_grows_answers_and_not_what_only_leads_to_it(program):
    programs = {
        "on_a_weight": """
    model = torch.nn.Linear(4, 4)
    optimizer = torch.optim.Adam(model.parameters())
    model.weight.history = [new() for _ in range(8)]
    loss = model(torch.ones(4)).sum(); loss.backward(); optimizer.step(); look()
    """,
        "in_cpp": """
    import gc
    class Log(torch.nn.Module):
        seen: list[torch.Tensor]
        def __init__(self): super().__init__(); self.seen = []
        def forward(self, x): self.seen.append(x.detach())
    log = torch.jit._script.script(Log())
    for _ in range(8): log(new())
    gc.collect(); look()
    """,
        "being_added_to": """
    def work():
        total = sum((new() + torch.ones(1, requires_grad=True)).sin().sum() for _ in range(8))
        total = total + (look() or 1)
    work()
    """,
    }
    given = [
        {"name": name, "files": {"main.py": textwrap.dedent(source)}, "also_late": True}
        for name, source in programs.items()
    ]
    library = """
        import torch
        class Codebook(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.register_buffer("mean", torch.zeros(1))
            def forward(self, x, then):
                self.mean = self.mean * 0.9 + x.sin().mean()
                embed = self.mean * x.cos()
                then()
        """
    main = """
        import codebook
        model = codebook.Codebook()
        for step in range(8):
            model(new() + torch.ones(1, requires_grad=True), look if step == 7 else int)
        """
    files = {"main.py": main, "site-packages/codebook.py": library}
    given.append({"name": "statistic", "files": {k: textwrap.dedent(v) for k, v in files.items()}})
    answers = program("evidence_of.py", stdin=given, torch=True)
    largest = {name: answer["looks"][-1][0] for name, answer in answers.items()}
    assert {name: marked(holder) for name, holder in largest.items()} == {
        "on_a_weight": "main.model._parameters['weight'].history«[*]» → Tensor",
        "in_cpp": "main.log«._c» → ScriptModule",
        "being_added_to": "work() → «local total».grad_fn → autograd graph",
        "statistic": "main.model._buffers«['mean']».grad_fn → autograd graph",
    }
    assert "optimizer state" not in largest["on_a_weight"]["contains"][0]["what"]
    assert largest["being_added_to"]["frees_bytes"] >= 8 * PIECE
    assert not any(any(answer["unexplained"]) for answer in answers.values())


def test_three_rising_addresses_are_a_vector_only_if_malloc_agrees(program):
    source = """
        import ctypes
        from gpuleak._holders.torch_memory import CppObjects
        libc = ctypes.CDLL(None)
        libc.calloc.restype = ctypes.c_void_p
        tensor, start = new(), libc.calloc(1, 4096)
        ctypes.c_size_t.from_address(start + 1024).value = tensor._cdata
        def found(*offsets):
            words = tuple(start + offset for offset in offsets)
            return [address for _, address in CppObjects(torch._C)._pointers(words)]
        assert found(0, 2048, 4096) == [tensor.data_ptr()]
        assert found(0, 2048, 3072) == found(512, 2048, 4096) == []
        """
    given = [{"name": "vector", "files": {"main.py": textwrap.dedent(source)}}]
    program("evidence_of.py", stdin=given, torch=True)


def test_graphs_that_outlive_their_long_passes_are_not_excused_as_one_pass(sweep):
    source = """
        import torch
        class Recurrent(torch.nn.Linear):
            def forward(self, state):
                for _ in range(1000):
                    state = super().forward(state).tanh()
                return state.sum()
        def main():
            model, scores = Recurrent(64, 64), []
            for _ in range(6):
                scores.append(model(torch.ones(64, 64)))
        main()
        """
    (leak,) = sweep(source).findings("leak")
    assert "local scores" in leak["held_by"]


def test_a_deep_graph_that_has_been_searched_is_freed_at_once_and_on_a_small_stack(sweep):
    source = """
        import threading, weakref, gpuleak, torch
        class Twice(torch.autograd.Function):
            forward = backward = staticmethod(lambda _, x: x * 2)
        def main():
            for layer in torch.tanh, Twice.apply, lambda x: Twice.apply(x.tanh()):
                state = torch.ones(64, requires_grad=True)
                leaf = weakref.ref(state)
                for _ in range(20_000):
                    state = layer(state)
                gpuleak.why()
                del state
                print(leaf() is None)
        threading.stack_size(1 << 20)
        threading.Thread(target=main).start()
        """
    outcome = sweep(source)
    assert outcome.stdout.count("True") == 3, outcome


def test_a_thread_is_not_blamed_for_the_tensor_that_it_regrows(sweep):
    source = """
        import threading, torch
        done = threading.Event()
        def work():
            scores = torch.zeros(0)
            for _ in range(200):
                scores = torch.cat([scores, torch.ones(1 << 14)])
            done.set()
            threading.Event().wait()
        threading.Thread(target=work, daemon=True).start()
        done.wait()
        """
    (leak,) = sweep(source).findings("leak")
    assert "`scores`" in leak["advice"] and "thread" not in leak["advice"]


def test_a_loaders_early_batches_have_its_limit(sweep):
    source = """
        import torch
        rows = [torch.ones(1 << 18)] * 40
        batches = iter(torch.utils.data.DataLoader(rows, 2, num_workers=2, prefetch_factor=3))
        for _ in range(4):  # As it does while the batch that is due has not come.
            index, batch = batches._get_data()
            batches._task_info[index] += (batch,)
        del batch
        """
    (early,) = [f for f in sweep(source).findings("kept") if "._task_info" in f["held_by"]]
    assert early["bounded_by"] == "a loader's prefetching of at most 6 items"
