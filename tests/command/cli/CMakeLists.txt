gpuleak_unit_test(test_symbol_table reporting PkgConfig::DW)
target_sources(test_symbol_table PRIVATE ${PROJECT_SOURCE_DIR}/src/command/cli/symbol_table.c)
