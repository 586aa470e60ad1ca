include(../fuzz.cmake)

# All that `gpuleak report` does with a journal's content, but for the page, which only embeds it.
set(sources)
foreach(target judge journal_reader options gate report)
    get_target_property(folder ${target} SOURCE_DIR)
    get_target_property(files ${target} SOURCES)
    list(FILTER files EXCLUDE REGEX "(html|page)\\.c$")
    list(TRANSFORM files PREPEND ${folder}/)
    list(APPEND sources ${files})
endforeach()
gpuleak_fuzz_test(fuzz_journal SOURCES fuzz_journal.c ${sources} CORPUS samples/format-1 RUNS 5000
                  FLAGS -fwrapv) # As the judge is built.
