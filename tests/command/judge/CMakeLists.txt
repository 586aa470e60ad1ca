add_executable(service service.c)
target_compile_options(service PRIVATE -g)
target_link_libraries(service PRIVATE stand_in_cuda)

add_library(made_up STATIC made_up.c)
target_link_libraries(made_up PUBLIC reporting)
target_compile_options(made_up PRIVATE -UNDEBUG)
gpuleak_unit_test(test_excuses made_up)
gpuleak_unit_test(test_properties made_up)
