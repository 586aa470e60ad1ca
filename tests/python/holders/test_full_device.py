"""What the agent records of the holders when an allocation fails."""

import json

import pytest

MIB = 1 << 20

# The crumb is smaller than all the others, but keeps a whole segment from going back.
PROGRAM = """
    import _gpuleak, gpuleak
    from ctypes import byref, c_int, c_size_t, c_void_p
    from buffers import MIB, Buffer
    from device import alloc, check, cuda, use
    from gpuleak._agent import search

    def array(mib, address=None):
        made = Buffer(mib * MIB, address)
        _gpuleak.array_allocated(made.address, made.size, 0)
        return made

    def segment(mib, address=1 << 50):
        handle, size = c_void_p(), c_size_t(mib * MIB)
        _gpuleak.filling_pool(True)
        check(cuda.cuMemCreate(byref(handle), size, (c_int * 8)(1, 0, 1), 0))
        _gpuleak.filling_pool(False)
        check(cuda.cuMemMap(c_size_t(address), size, c_size_t(0), handle, 0))
        return address

    use()
    with gpuleak.run():
        for number in range(search.MOST_HELD + 2):
            globals()["kept_" + chr(ord("a") + number)] = array(4)
        largest, crumb = array(32), array(1, segment(256))
        alloc(16)
        _gpuleak.array_allocated(0, 1 << 40, 0)
"""

WITH_ARRAYS = """
        import _gpuleak
        from buffers import MIB, Buffer
        from device import use
        from gpuleak._agent import search

        def array(mib):
            made = Buffer(mib * MIB, mib << 32)
            _gpuleak.array_allocated(made.address, made.size, 0)
            return made
"""


@pytest.mark.usefixtures("device_buffers")
def test_those_that_take_most_room_are_listed_as_for_a_question(sweep):
    outcome = sweep(PROGRAM)
    records = [r for r in outcome.records if r["type"] in ("held", "largest_holders")]
    assert records[-1] == {"type": "largest_holders", "holders": []}
    assert all(record["type"] == "held" for record in records[:-1])
    (event,) = outcome.report["out_of_memory"]
    listed = [(h["held_by"][0], h["bytes"], h.get("pins_bytes", 0)) for h in event["holders"]]
    assert listed[:3] == [
        ("__main__.crumb", MIB, 256 * MIB),
        ("__main__.largest", 32 * MIB, 0),
        ("native", 16 * MIB, 0),
    ]


@pytest.mark.usefixtures("device_buffers")
@pytest.mark.parametrize("one_pass", [False, True])
def test_the_graph_of_the_pass_that_failed_is_not_blamed(sweep, one_pass):
    """PyTorch's tensors cannot be on the stand-in, so a holder's record is made to say so."""
    outcome = sweep(PROGRAM.replace("1 << 40", "MIB").replace("segment(256)", "segment(2)"))
    (journal,) = outcome.out.glob("*.jsonl")
    records = outcome.records
    for record in records:
        if record["type"] == "held" and record["holders"][0].get("key") == "__main__.largest":
            remedies = [{"when": "full", "text": "Detach it."}]
            record["holders"][0] |= {"one_pass": one_pass, "remedies": remedies}
    journal.write_text("".join(json.dumps(record) + "\n" for record in records))
    (event,) = sweep.gpuleak("report", journal.parent, out=journal.parent).report["out_of_memory"]
    assert (event["holders"][0].get("advice") == "Detach it.") != one_pass


@pytest.mark.usefixtures("device_buffers")
def test_a_failed_request_is_told_what_was_in_use_and_what_need_not_be(sweep):
    program = f"""{WITH_ARRAYS}
        def main():
            raw, needed = array(64), array(16)
            print(raw.size)
            _gpuleak.array_allocated(0, 32 * MIB, 0) or search.explain_out_of_memory()
            print(needed.size)

        del Buffer.__del__  # Or it might be kept for that.
        use()
        main()
    """
    (event,) = sweep(program).report["out_of_memory"]
    assert event["in_use"]["bytes"] == 80 * MIB
    (item,) = event["in_use"]["avoidable"]
    assert (item["bytes"], item["held_by"]) == (64 * MIB, ["main()", "local raw"])
    assert "`raw` is not read" in item["advice"]
    assert event["advice"].startswith("Free the 64 MiB that is avoidable. That makes room")


@pytest.mark.usefixtures("device_buffers")
def test_the_error_that_ends_the_job_is_not_blamed_for_itself(sweep):
    program = f"""{WITH_ARRAYS}
        def trial():
            first, second = array(400), array(300)
            _gpuleak.array_allocated(0, 350 * MIB, 0) or search.explain_out_of_memory()
            raise MemoryError(first.size + second.size)

        use()
        trial()
    """
    report = sweep(program, "--run-function", "trial").report
    (event,) = report["out_of_memory"]
    assert event["advice"].startswith("The work itself needs more")
    assert {piece["held_by"][0] for piece in event["in_use"]["pieces"]} == {"trial()"}
    assert "last_traceback" not in str(report["peaks"])
