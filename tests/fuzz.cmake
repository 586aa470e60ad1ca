# gpuleak_fuzz_test(NAME SOURCES file... [CORPUS folder] [DICTIONARY file] [RUNS count]
#                   [FLAGS flag...])
#
# Builds a libFuzzer program with clang, whatever the main compiler is, and adds a short seeded run
# of it to CTest. SOURCES are the target and all the code under test; src/base and cJSON are added.
# For a long run, call the program yourself:  build/tests/PART/NAME -max_total_time=600 FOLDER
include_guard(GLOBAL)

find_program(GPULEAK_CLANG NAMES clang)
set(fuzzer_flags -std=gnu11 -g -O1 -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
set(GPULEAK_FUZZER_FLAGS "${fuzzer_flags}" CACHE INTERNAL "")
if(GPULEAK_CLANG AND NOT GPULEAK_HAS_LIBFUZZER)
    set(probe ${PROJECT_BINARY_DIR}/fuzzer_probe)
    file(WRITE ${probe}.c "int LLVMFuzzerTestOneInput(void) { return 0; }\n")
    execute_process(COMMAND ${GPULEAK_CLANG} ${fuzzer_flags} ${probe}.c -o ${probe}
                    RESULT_VARIABLE failed OUTPUT_QUIET ERROR_QUIET)
    if(NOT failed)
        set(GPULEAK_HAS_LIBFUZZER TRUE CACHE INTERNAL "")
    endif()
endif()

function(gpuleak_fuzz_test name)
    if(GPULEAK_SANITIZE) # It has its own sanitizers, so one build of it is enough.
        return()
    endif()
    cmake_parse_arguments(PARSE_ARGV 1 fuzz "" "CORPUS;DICTIONARY;RUNS" "SOURCES;FLAGS")
    if(NOT GPULEAK_HAS_LIBFUZZER)
        add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -E echo "needs clang and libclang-rt-dev")
        set_tests_properties(${name} PROPERTIES SKIP_REGULAR_EXPRESSION "needs clang")
        return()
    endif()

    file(GLOB sources ${PROJECT_SOURCE_DIR}/src/base/*.c)
    file(GLOB headers ${PROJECT_SOURCE_DIR}/src/base/*.h)
    foreach(source ${fuzz_SOURCES})
        get_filename_component(source ${source} ABSOLUTE)
        get_filename_component(folder ${source} DIRECTORY)
        file(GLOB beside ${folder}/*.h)
        list(APPEND sources ${source})
        list(APPEND headers ${beside})
    endforeach()
    list(REMOVE_DUPLICATES sources)
    set(program ${CMAKE_CURRENT_BINARY_DIR}/${name})
    add_custom_command(
        OUTPUT ${program}
        COMMAND ${GPULEAK_CLANG} ${GPULEAK_FUZZER_FLAGS} ${fuzz_FLAGS} -D_GNU_SOURCE
                "-DGPULEAK_VERSION=\"${PROJECT_VERSION}\"" -I${PROJECT_SOURCE_DIR}/src
                -I${PROJECT_SOURCE_DIR}/include ${CJSON_CFLAGS} ${sources} ${CJSON_LDFLAGS} -o
                ${program}
        DEPENDS ${sources} ${headers}
        VERBATIM)
    add_custom_target(build_${name} ALL DEPENDS ${program})

    if(NOT fuzz_RUNS)
        set(fuzz_RUNS 20000)
    endif()
    set(options -seed=1 -runs=${fuzz_RUNS} -max_len=16384 -timeout=20 -verbosity=0)
    if(fuzz_DICTIONARY)
        get_filename_component(dictionary ${fuzz_DICTIONARY} ABSOLUTE)
        list(APPEND options -dict=${dictionary})
    endif()
    # Named one by one, the seeds are only read; libFuzzer would add its finds to a folder.
    if(fuzz_CORPUS)
        file(GLOB seeds ${fuzz_CORPUS}/*)
        list(JOIN seeds "," seeds)
        list(APPEND options -seed_inputs=${seeds})
    endif()
    add_test(NAME ${name} COMMAND ${program} ${options})
endfunction()
