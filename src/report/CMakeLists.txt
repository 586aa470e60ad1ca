# The page's files are compiled in, so that the command needs nothing beside it to write a report.
set(page_files page.html page.css elements.js chart.js findings.js runs.js page.js)
list(TRANSFORM page_files PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/page/)
add_custom_command(
    OUTPUT page.c
    COMMAND ${CMAKE_COMMAND} -DPAGE=${CMAKE_CURRENT_SOURCE_DIR}/page/page.html -DOUTPUT=page.c -P
            ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
    DEPENDS embed.cmake ${page_files})

add_library(report STATIC describe.c github.c html.c junit.c layout.c markup.c source.c terminal.c
                          terminal_chain.c ${CMAKE_CURRENT_BINARY_DIR}/page.c)
target_link_libraries(report PUBLIC base_json)
