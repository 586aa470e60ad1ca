"""The figures that a holder gives the judge."""

PIECE = 1 << 18

LIBRARY_CACHE = "import functools\n@functools.lru_cache(4)\ndef plan(key): return new()"


def test_figures(holders_of):
    every = holders_of(
        deque="import collections\nx = collections.deque([new(), new()], 5)\nlook()",
        full="import collections\nx = collections.deque([new(), new()], 2)\nlook()",
        own_cache=f"{LIBRARY_CACHE}\nplan(1); plan(2); look()",
        library_cache={
            "main.py": "from planner import plan\nplan(1); plan(2); look()",
            "site-packages/planner.py": LIBRARY_CACHE,
        },
        full_library_cache={
            "main.py": "from planner import plan\nfor key in range(5): plan(key)\nlook()",
            "site-packages/planner.py": LIBRARY_CACHE,
        },
        history="""
            class Keeping(torch.optim.Optimizer):
                def step(self):
                    for p in self.param_groups[0]["params"]:
                        self.state[p].setdefault("history", []).append(new())
            optimizer = Keeping([new()], {})
            for _ in range(12): optimizer.step()
            look()
            """,
        lbfgs="""
            point, scale = new().requires_grad_(), torch.linspace(0.01, 9, 1 << 16)
            optimizer = torch.optim.LBFGS([point], max_iter=5, history_size=30)
            def closure():
                optimizer.zero_grad()
                loss = (scale * point.square()).sum()
                loss.backward()
                return loss
            optimizer.step(closure)
            look()
            """,
        graphs="""
            weight = torch.ones(1, requires_grad=True)
            x = [weight * new() for _ in range(3)]
            look()
            """,
        views="x = [new()[:4] for _ in range(3)] + [new()]\nlook()",
    )
    found = {name: holders[0] for name, holders in every.items()}

    def bound(name):
        return found[name]["bound"], found[name]["items"], found[name]["bound_bytes"] / PIECE

    assert bound("deque") == ("a deque of at most 5 items", 2, 5)
    assert bound("full") == ("a deque of at most 2 items", 2, 2)
    assert bound("own_cache") == ("a cache of at most 4 items", 2, 4)
    assert bound("library_cache") == ("", 2, 0)
    assert bound("full_library_cache") == ("a cache of at most 4 items", 4, 4)
    assert bound("history") == ("one optimizer's state", 0, 8)
    assert found["history"]["bytes"] == 12 * PIECE
    assert bound("lbfgs") == ("an L-BFGS history of at most 30 items", 4, 68)

    assert (found["deque"]["notes"][0], found["deque"]["types"][0]) == ("deque, 2 items", "deque")
    assert (found["deque"]["blocks"], found["deque"]["wasted"]) == (2, 0)
    assert (found["graphs"]["wasted"] // PIECE, found["graphs"]["bytes"] // PIECE) == (3, 6)
    assert found["views"]["wasted"] == 3 * PIECE
    assert found["own_cache"]["reads"] == "items"
