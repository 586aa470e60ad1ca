add_library(_heap MODULE cycles.c frames.c graph.c graph_type.c interpreter.c module.c region.c
                         scan.c walk.c)
target_include_directories(_heap SYSTEM PRIVATE ${Python_INCLUDE_DIRS})
target_compile_definitions(_heap PRIVATE Py_LIMITED_API=0x030A0000 PY_SSIZE_T_CLEAN)
set_target_properties(_heap PROPERTIES PREFIX "" SUFFIX ".abi3.so"
                                       LIBRARY_OUTPUT_DIRECTORY ${GPULEAK_HOME})
