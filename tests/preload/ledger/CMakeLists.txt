find_package(Threads REQUIRED)

gpuleak_unit_test(test_table)
target_link_options(test_table PRIVATE -Wl,--wrap=mmap,--wrap=munmap)
gpuleak_unit_test(test_table_threads Threads::Threads)
gpuleak_unit_test(test_table_suspended Threads::Threads)
gpuleak_unit_test(test_tally preload_parts)
gpuleak_unit_test(test_tape preload_parts)

foreach(test test_table test_table_threads)
    target_sources(${test} PRIVATE ${PROJECT_SOURCE_DIR}/src/preload/ledger/table.c)
endforeach()
# The table asserts its invariants, whatever the build type.
foreach(test test_table test_table_threads test_table_suspended)
    target_compile_options(${test} PRIVATE -UNDEBUG)
    target_link_libraries(${test} PRIVATE preload_room)
endforeach()
# Each case starts afresh as a forked child does, which leaves the old tapes behind.
set_tests_properties(test_tape PROPERTIES ENVIRONMENT ASAN_OPTIONS=detect_leaks=0)
