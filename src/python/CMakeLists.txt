# Runs in the user's interpreter. It never runs the user's code, collects, or swallows an exception.
function(python_extension name folder)
    file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.c)
    add_library(${name} MODULE ${sources})
    target_compile_definitions(${name} PRIVATE Py_LIMITED_API=0x030A0000 PY_SSIZE_T_CLEAN)
    target_include_directories(${name} PRIVATE .)
    target_include_directories(${name} SYSTEM PRIVATE ${Python_INCLUDE_DIRS})
    target_link_libraries(${name} PRIVATE common)
    set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${GPULEAK_HOME})
endfunction()

python_extension(gpuleak_bridge bridge)
target_sources(gpuleak_bridge PRIVATE heap/gil.c heap/interpreter.c)
python_extension(_heap heap)
set_target_properties(_heap PROPERTIES PREFIX "" SUFFIX ".abi3.so")

# The package is copied beside the libraries, where the preload looks for it.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/gpuleak
     gpuleak/*.py gpuleak/*.pyi gpuleak/py.typed)
foreach(source ${sources})
    add_custom_command(
        OUTPUT ${GPULEAK_HOME}/${source}
        COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_CURRENT_SOURCE_DIR}/gpuleak/${source}
                ${GPULEAK_HOME}/${source}
        DEPENDS gpuleak/${source})
    list(APPEND copies ${GPULEAK_HOME}/${source})
endforeach()
add_custom_target(python_package ALL DEPENDS ${copies})
