add_executable(obedient obedient.c)
target_compile_options(obedient PRIVATE -g)
target_link_libraries(obedient PRIVATE stand_in_cuda pthread)

add_executable(without_ptrace without_ptrace.c)
