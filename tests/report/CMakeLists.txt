add_executable(render_report render_report.c)
target_link_libraries(render_report PRIVATE report gate)
