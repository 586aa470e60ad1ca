"""transformers' KV cache, which is a result within a run and piles up beyond one."""

from support.forked import run_forked
from support.remedies import check_remedy

SOURCE = """
import gpuleak, torch, transformers
sizes = dict(hidden_size=256, intermediate_size=8, num_hidden_layers=2, num_attention_heads=4)
model = transformers.LlamaModel(transformers.LlamaConfig(vocab_size=8, **sizes))
cache = transformers.DynamicCache()
for run in range(1, 6):
    with gpuleak.run(), torch.no_grad():
        {first}
        text = torch.ones(16, {length}, dtype=torch.long)
        print(model(text, past_key_values=cache)[0].shape)
"""
ANEW = "cache = transformers.DynamicCache()"
SCRIPTS = {
    "carried": SOURCE.format(first="", length=32),
    "anew": SOURCE.format(first=ANEW, length=32),
    "longer": SOURCE.format(first=ANEW, length="32 * run"),
    "emptied": SOURCE.format(first="cache.reset()", length="32 * run"),
}


def test_only_one_that_is_carried_from_run_to_run_is_a_leak(sweep):
    outcomes = run_forked(sweep, "transformers.models.llama.modeling_llama", SCRIPTS)
    check_remedy("transformers' KV cache", outcomes["carried"], outcomes["anew"])
    (leak,) = outcomes["carried"].findings("leak")
    assert leak["bytes_per_run"] == 2 << 20
    assert "make `cache` anew" in leak["advice"] and "upstream" not in leak["advice"]
    assert [outcomes[name].report["result"] for name in ("longer", "emptied")] == ["pass"] * 2
