# A user's project, which test_installed.py builds against an installed gpuleak.
cmake_minimum_required(VERSION 3.18)
project(user LANGUAGES C)

find_package(gpuleak 0.1 REQUIRED)
add_executable(user user.c)
target_link_libraries(user PRIVATE gpuleak::gpuleak)

enable_testing()
add_test(NAME no_leaks COMMAND gpuleak::command --fail-on-leak $<TARGET_FILE:user>)
