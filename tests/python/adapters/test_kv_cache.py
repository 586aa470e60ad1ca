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
    "emptied_late": SOURCE.format(
        first="torch.ones(1 << 20); empty(cache)", length="32 * run"
    ).replace("for run", "def empty(any_name): any_name.reset()\nfor run"),
    "others_reset": SOURCE.format(first="Decoder().reset()", length=32).replace(
        "for run", "from codecs import IncrementalDecoder as Decoder\nfor run"
    ),
    "windows": SOURCE.format(first="", length=32).replace(
        "Cache()", "Cache(config=transformers.MistralConfig(sliding_window=512, **sizes))"
    ),
    "cropped": SOURCE.format(first="", length=64) + "        cache.crop(-64)\n",
    "cropped_less": SOURCE.format(first="", length=64) + "        cache.crop(-16)\n",
    "cropped_back": SOURCE.format(first="cache.crop(-cache.get_seq_length())", length="32 * run"),
    "in_library": SOURCE.format(first="", length=32)
    .replace("\ncache =", "\ntorch.kept =")
    .replace("=cache", "=torch.kept"),
}


def test_only_one_that_is_carried_from_run_to_run_is_a_leak(sweep):
    outcomes = run_forked(sweep, "transformers.models.llama.modeling_llama", SCRIPTS)
    check_remedy("transformers' KV cache", outcomes["carried"], outcomes["anew"])
    (leak,) = outcomes["carried"].findings("leak")
    assert leak["bytes_per_run"] == 2 << 20
    assert "make `cache` anew" in leak["advice"] and "upstream" not in leak["advice"]
    for name in ("longer", "emptied", "emptied_late", "windows", "cropped", "cropped_back"):
        assert outcomes[name].report["result"] == "pass", name
    assert "make `cache` anew" in outcomes["cropped"].findings("late")[0]["advice"]
    for name in ("others_reset", "cropped_less"):
        assert len(outcomes[name].findings("leak")) == 1, name
    assert "make its cache anew" in outcomes["in_library"].findings("leak")[0]["advice"]
