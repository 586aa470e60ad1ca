add_library(support STATIC blind_spots.c command.c fence.c libraries.c loaded.c settings.c)
target_include_directories(support SYSTEM PUBLIC ${CJSON_INCLUDE_DIRS})
target_link_libraries(support PUBLIC options ${CMAKE_DL_LIBS} pthread)

add_library(gpuleak_private MODULE private.c unwinder.c)
target_link_libraries(gpuleak_private PRIVATE PkgConfig::CJSON PkgConfig::UNWIND)
set_target_properties(gpuleak_private PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${GPULEAK_HOME})
