# Runs in the gpuleak command, which may allocate and exit freely.

# The page's files are compiled in, so that the command needs nothing beside it to write a report.
set(report ${CMAKE_CURRENT_SOURCE_DIR}/report)
file(GLOB page_files CONFIGURE_DEPENDS report/page/*)
add_custom_command(
    OUTPUT page.c
    COMMAND ${CMAKE_COMMAND} -DPAGE=${report}/page/page.html -DOUTPUT=page.c -P ${report}/embed.cmake
    DEPENDS report/embed.cmake ${page_files})

# All that lies between a journal's bytes and a rendered report.
file(GLOB sources CONFIGURE_DEPENDS advice/*.c earlier/*.c gate/*.c journal/*.c judge/*.c
     judge/*/*.c report/*.c util/*.c)
add_library(reporting STATIC ${sources} ${CMAKE_CURRENT_BINARY_DIR}/page.c)
target_include_directories(reporting PUBLIC .)
target_link_libraries(reporting PUBLIC common PkgConfig::CJSON)
# Sums of a damaged journal's numbers may overflow, and must then be merely wrong.
target_compile_options(reporting PRIVATE -fwrapv)

file(GLOB sources CONFIGURE_DEPENDS cli/*.c watch/*.c)
add_executable(command ${sources})
target_link_libraries(command PRIVATE reporting PkgConfig::DW PkgConfig::YAML ${CMAKE_DL_LIBS})
set_target_properties(command PROPERTIES OUTPUT_NAME gpuleak ENABLE_EXPORTS ON
                                         RUNTIME_OUTPUT_DIRECTORY ${GPULEAK_HOME})
file(CREATE_LINK python/gpuleak/gpuleak ${PROJECT_BINARY_DIR}/gpuleak SYMBOLIC)
