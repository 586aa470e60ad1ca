add_library(preload SHARED api.c exit.c python.c sanitizer.c start.c)
target_link_libraries(preload PRIVATE hooks)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
# Bound at load: a lazy lookup inside an allocation hook would enter the loader.
target_link_options(preload PRIVATE
                    LINKER:--version-script=${exports},-Bsymbolic,-z,now,-z,nodelete,--as-needed)
set_target_properties(preload PROPERTIES OUTPUT_NAME gpuleak LINK_DEPENDS ${exports}
                                         LIBRARY_OUTPUT_DIRECTORY ${GPULEAK_HOME})
file(CREATE_LINK python/gpuleak/libgpuleak.so ${PROJECT_BINARY_DIR}/libgpuleak.so SYMBOLIC)

# Recording a tensor passes through all of these, and is quicker as one piece of code.
if(CMAKE_C_COMPILER_ID STREQUAL GNU AND NOT GPULEAK_SANITIZE)
    include(CheckIPOSupported)
    check_ipo_supported(RESULT optimise_at_link)
    set_target_properties(preload hooks runs stack ledger PROPERTIES
                          INTERPROCEDURAL_OPTIMIZATION ${optimise_at_link})
endif()
