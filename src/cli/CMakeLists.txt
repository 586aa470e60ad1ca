add_executable(command arguments.c files.c home.c launch.c main.c report.c ../report/symbols.c)
target_link_libraries(command PRIVATE gate journal_reader judge report PkgConfig::DW
                                      ${CMAKE_DL_LIBS})
set_target_properties(command PROPERTIES OUTPUT_NAME gpuleak
                                         RUNTIME_OUTPUT_DIRECTORY ${GPULEAK_HOME})
file(CREATE_LINK python/gpuleak/gpuleak ${PROJECT_BINARY_DIR}/gpuleak SYMBOLIC)
target_sources(command PRIVATE doctor.c doctor_trial.c)
