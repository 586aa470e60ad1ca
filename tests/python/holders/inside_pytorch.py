"""Programs whose memory is held inside PyTorch, each with its one holder. « » mark the cut."""

# A thread of gloo's lets go of a collective's tensors only after it has woken the caller, and they
# are then native code's. With one thread, it has done so by the time that it finishes the next.
_DDP = """
    import gc, torch.distributed as dist
    def with_one_thread(store, rank, size, _):
        gloo = dist.ProcessGroupGloo
        options = gloo._Options()
        options._devices, options._threads = [gloo.create_device(interface="lo")], 1
        return gloo(store, rank, size, options)
    if not dist.is_initialized():
        dist.Backend.register_backend("serial", with_one_thread, devices=["cpu"])
        dist.init_process_group("serial", store=dist.HashStore(), rank=0, world_size=1)
    def settle(): dist.all_reduce(torch.empty(0), async_op=True).wait()
    def wrapped():
        return torch.nn.parallel.DistributedDataParallel(torch.nn.Embedding(256, 256))
    def done(bucket):
        future = torch.futures.Future()
        future.set_result(bucket.buffer())
        return future
    def fit(net):
        for _ in range(2): net(torch.arange(8)).sum().backward()
        settle()
"""
_GRAPH = """
    from torch.autograd.graph import saved_tensors_hooks
    def leaf(): return torch.ones(1, requires_grad=True)
    def activation(): return torch.ones(1 << 16) + leaf()
"""
_LOSS = "«main.loss».grad_fn → autograd graph"

LIVE = {
    "topk": (
        "kept = [torch.ones(1 << 16).topk(1 << 15) for _ in range(3)]; look()",
        "main.kept«[*]».indices → Tensor",
    ),
    "sort_in_a_variable": (
        """
        def work():
            ordered = new().sort()
            look()
        work()
        """,
        "work() → «local ordered».indices → Tensor",
    ),
    "max_with_a_graph": (
        _GRAPH + "    kept = {i: activation().sin().max(0) for i in range(3)}; look()",
        "main.kept«[*]».values.grad_fn → autograd graph",
    ),
    "method_as_pack_hook": (
        _GRAPH
        + """
    class Offloader:
        def __init__(self): self.buffer = new()
        def pack(self, tensor): return tensor.detach()
    with saved_tensors_hooks(Offloader().pack, lambda x: x):
        loss = leaf().sin()
    look()
    """,
        _LOSS,
    ),
    "hooks_in_a_graph": (
        _GRAPH
        + """
    class Same(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x + 0)
    def step():
        a, b, c, d, e = (new() for _ in range(5))
        x = leaf() * 2
        x.register_hook(lambda grad: a)
        x.grad_fn.register_hook(lambda *_: b)
        x.grad_fn.register_prehook(lambda *_: c)
        x.grad_fn.metadata["input"] = d
        x = Same.apply(x)
        x.grad_fn.register_hook(lambda *_: e)
        return x + 1
    loss = step(); look()
    """,
        _LOSS,
    ),
    "post_accumulate_hooks": (
        _GRAPH
        + """
    weight = leaf()
    for _ in range(8): weight.register_post_accumulate_grad_hook(lambda _, piece=new(): None)
    look()
    """,
        "«main.weight»._post_accumulate_grad_hooks[*] → <lambda> → default argument piece → Tensor",
    ),
    "changed_view": (
        _GRAPH
        + """
    def step():
        x = activation()
        x[1:].mul_(new()[1:])
        return x.sum()
    loss = step(); look()
    """,
        _LOSS,
    ),
    "retained_gradient": (
        _GRAPH + "    x = activation(); x.retain_grad(); x.sum().backward(); look()",
        "«main.x» → Tensor",
    ),
    "tangent": (
        """
        from torch.autograd import forward_ad
        with forward_ad.dual_level() as level:
            # The public make_dual imports much.
            dual = torch._make_dual(new(), new(), level=level).clone()
            look()
        """,
        "«main.dual» → forward-mode tangent → Tensor",
    ),
    "futures": (
        """
        def finished():
            future = torch.futures.Future()
            future.set_result([new()])
            return future
        futures = [finished() for _ in range(3)]; look()
        """,
        "main.futures«[*]» → a value in C++[*] → Tensor",
    ),
    "torchscript": (
        """
        model = torch.jit._script.script(torch.nn.Sequential(torch.nn.Linear(256, 256)))
        import gc; gc.collect(); look()
        """,
        "«main.model» → RecursiveScriptModule",
    ),
    "collectives": (
        _DDP + "    handles = [dist.all_reduce(new(), async_op=True) for _ in range(3)]\n"
        "    [handle.wait() for handle in handles]; settle(); look()",
        "main.handles«[*]» → a value in C++ → Tensor",
    ),
    "buckets": (
        _DDP + "    net = wrapped(); fit(net); reducer = net.reducer; del net; look()",
        "«main.reducer» → a value in C++ → Parameter",
    ),
}

# The result's address stays in a slot that the next call is too shallow to overwrite.
_LOOK_PAST_STALE_SLOT = "len([0, 0, 0, 0, 0, 0, step()]); look()"

CYCLES = {
    "packed_output": (
        _GRAPH
        + """
    with saved_tensors_hooks(lambda x: x, lambda x: x):
        for _ in range(3): activation().sigmoid()
    look()
    """,
        "Tensor.grad_fn → «what the pack hook returned»",
    ),
    "packed_in_an_object": (
        _GRAPH
        + """
    class Box:
        def __init__(self, tensor): self.tensor = tensor
    with saved_tensors_hooks(Box, lambda box: box.tensor):
        for _ in range(3): activation().exp()
    look()
    """,
        "Box.tensor.grad_fn → «what the pack hook returned»",
    ),
    "output_on_ctx": (
        _GRAPH
        + """
    class Squash(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.outputs = [x.sigmoid()]
            return ctx.outputs[0]
    for _ in range(3): Squash.apply(activation())
    look()
    """,
        "SquashBackward«.outputs»[*].grad_fn",
    ),
    "attribute": (
        _GRAPH
        + """
    def step():
        x = activation()
        x.penalty = x.square().mean()
    step(); step(); look()
    """,
        "Tensor.grad_fn.next_functions[*] → saved tensor«.penalty»",
    ),
    "metadata": (
        _GRAPH
        + """
    def step():
        x = activation()
        x.grad_fn.metadata["output"] = x
    step(); step(); look()
    """,
        "Tensor.grad_fn.metadata«['output']»",
    ),
    "stale_slot_at_metadata": (
        _GRAPH
        + """
    def step():
        x = activation()
        x.grad_fn.metadata["output"] = x
        return x.grad_fn.metadata
    step()
    """
        + _LOOK_PAST_STALE_SLOT,
        "Tensor.grad_fn.metadata«['output']»",
    ),
    "stale_slot_at_hooks": (
        """
    def step():
        weight = new().requires_grad_()
        weight.register_post_accumulate_grad_hook(lambda _: weight)
        return weight._post_accumulate_grad_hooks
    """
        + _LOOK_PAST_STALE_SLOT,
        "native → a table of hooks«[*]» → step.<locals>.<lambda>"
        " → closure variable weight → Tensor",
    ),
    "hooked_weight": (
        """
        def build():
            weight = new().requires_grad_()
            optimizer = torch.optim.SGD([weight], 0.1)
            weight.register_post_accumulate_grad_hook(lambda _: optimizer.step())
        build(); build(); look()
        """,
        "native → a table of hooks«[*]» → build.<locals>.<lambda>"
        " → closure variable optimizer → SGD",
    ),
    "comm_state": (
        _DDP
        + """
    class Job:
        def __init__(self):
            self.net = wrapped()
            self.net.register_comm_hook(self, lambda job, bucket: done(bucket))
            fit(self.net)
    Job(); Job(); gc.collect(); look()
    """,
        "Job.net.reducer → «comm_hook's state»",
    ),
    "comm_hook": (
        _DDP
        + """
    class Job:
        def __init__(self):
            self.net = wrapped()
            self.net.register_comm_hook(None, self.reduce)
            fit(self.net)
        def reduce(self, _, bucket): return done(bucket)
    Job(); Job(); gc.collect(); look()
    """,
        "Reducer → «comm_hook» → Job.reduce.__self__.net.reducer",
    ),
}
