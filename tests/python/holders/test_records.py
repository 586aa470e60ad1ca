"""The agent takes the records' fields and the kinds of step from the C headers."""

WRITES = """
    from gpuleak._agent.records import guarded, write
    import gpuleak
    with gpuleak.run():
        guarded("write")(write)("rank", rank=1, ranks=2)
        guarded("write")(write)("rank", rank=0, rnaks=2)
"""

KINDS = """
    from gpuleak._heap import STEP_KINDS
    from gpuleak._holders.steps import Kind
    print(*sorted(set(STEP_KINDS.values()) - {kind.value for kind in Kind}))
"""


def test_a_field_that_the_reader_would_skip_is_a_warning(sweep):
    outcome = sweep(WRITES)
    assert outcome.exit_code == 0
    assert [record["rank"] for record in outcome.records if record["type"] == "rank"] == [1]
    assert any("record has no rnaks" in spot for spot in outcome.report["blind_spots"])


def test_the_search_has_each_kind_of_step_but_the_readers_own(sweep):
    assert sweep.preloaded(KINDS).stdout.split() == ["unknown", "untyped"]
