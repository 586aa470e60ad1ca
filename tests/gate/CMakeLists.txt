include(../fuzz.cmake)

gpuleak_unit_test(test_pattern gate)

set(gate ${PROJECT_SOURCE_DIR}/src/gate)
gpuleak_fuzz_test(fuzz_suppressions
    SOURCES fuzz_suppressions.c ${gate}/pattern.c ${gate}/suppressions.c
    CORPUS samples
    DICTIONARY suppressions.dict)
