add_executable(command arguments.c bare.c descriptors.c files.c home.c launch.c main.c ps.c
                       refresh.c relay.c report.c ../report/symbols.c)
target_link_libraries(command PRIVATE gate journal_reader judge report watch PkgConfig::DW
                                      ${CMAKE_DL_LIBS})
set_target_properties(command PROPERTIES OUTPUT_NAME gpuleak ENABLE_EXPORTS ON
                                         RUNTIME_OUTPUT_DIRECTORY ${GPULEAK_HOME})
file(CREATE_LINK python/gpuleak/gpuleak ${PROJECT_BINARY_DIR}/gpuleak SYMBOLIC)
target_sources(command PRIVATE doctor.c doctor_trial.c)
