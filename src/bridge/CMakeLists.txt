add_library(gpuleak_bridge MODULE methods.c run_function.c start.c ../stack/python.c)
target_compile_definitions(gpuleak_bridge PRIVATE Py_LIMITED_API=0x030A0000 PY_SSIZE_T_CLEAN)
target_include_directories(gpuleak_bridge SYSTEM PRIVATE ${Python_INCLUDE_DIRS}
                           ${CJSON_INCLUDE_DIRS})
set_target_properties(gpuleak_bridge PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${GPULEAK_HOME})
