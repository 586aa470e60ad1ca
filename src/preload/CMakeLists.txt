# Runs in the user's process. Inside a hook it never exits, waits for the program or loads anything.
add_library(preload_room INTERFACE)
target_include_directories(preload_room INTERFACE .)
target_link_libraries(preload_room INTERFACE common ${CMAKE_DL_LIBS} pthread)

file(GLOB sources CONFIGURE_DEPENDS host/*.c journal/*.c ledger/*.c processes/*.c runs/*.c
                                    stack/*.c support/*.c)
add_library(preload_parts STATIC ${sources})
target_link_libraries(preload_parts PUBLIC preload_room)

file(GLOB sources CONFIGURE_DEPENDS allocators/*.c driver/*.c entry/*.c hooks/*.c)
add_library(preload SHARED ${sources})
target_link_libraries(preload PRIVATE preload_parts cuda_headers)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
# Bound at load: a lazy lookup inside an allocation hook would enter the loader.
target_link_options(preload PRIVATE
                    LINKER:--version-script=${exports},-Bsymbolic,-z,now,-z,nodelete,--as-needed)
set_target_properties(preload PROPERTIES OUTPUT_NAME gpuleak LINK_DEPENDS ${exports}
                                         LIBRARY_OUTPUT_DIRECTORY ${GPULEAK_HOME})
file(CREATE_LINK python/gpuleak/libgpuleak.so ${PROJECT_BINARY_DIR}/libgpuleak.so SYMBOLIC)

set(hooking preload)
if(GPULEAK_ABLATION)
    add_library(gpuleak_ablation MODULE ${sources} ${PROJECT_SOURCE_DIR}/bench/ablation.c)
    target_link_libraries(gpuleak_ablation PRIVATE preload_parts cuda_headers)
    target_link_options(gpuleak_ablation PRIVATE LINKER:-Bsymbolic,-z,now,-z,nodelete,--as-needed)
    set_target_properties(gpuleak_ablation PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${GPULEAK_HOME})
    list(APPEND hooking gpuleak_ablation)
endif()

# Recording a tensor passes through most folders, and is quicker as one piece of code.
if(CMAKE_C_COMPILER_ID STREQUAL GNU AND NOT GPULEAK_SANITIZE)
    include(CheckIPOSupported)
    check_ipo_supported(RESULT optimise_at_link)
    set_target_properties(${hooking} preload_parts PROPERTIES
                          INTERPROCEDURAL_OPTIMIZATION ${optimise_at_link})
endif()
# Packing the hot path's few sums into vectors only lengthens it.
target_compile_options(preload_room INTERFACE -fno-tree-slp-vectorize)
# Its assembly names a static function, which link-time optimisation may rename.
set_source_files_properties(hooks/loader.c PROPERTIES COMPILE_OPTIONS -fno-lto)

add_library(gpuleak_private MODULE private/private.c private/unwinder.c)
target_link_libraries(gpuleak_private PRIVATE preload_room PkgConfig::UNWIND)
set_target_properties(gpuleak_private PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${GPULEAK_HOME})
