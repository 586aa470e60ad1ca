gpuleak_fuzz_test(fuzz_journal CORPUS samples/format-1* RUNS 5000)
