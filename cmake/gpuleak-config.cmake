# find_package(gpuleak) gives:
#
#   gpuleak::gpuleak   gpuleak.h. The program is not linked to gpuleak, and runs without it.
#   gpuleak::command   the gpuleak command, for add_test()
if(TARGET gpuleak::gpuleak)
    return()
endif()
get_filename_component(_gpuleak_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

add_library(gpuleak::gpuleak INTERFACE IMPORTED)
set_target_properties(gpuleak::gpuleak PROPERTIES
                      INTERFACE_INCLUDE_DIRECTORIES "${_gpuleak_prefix}/include"
                      INTERFACE_LINK_LIBRARIES dl)

add_executable(gpuleak::command IMPORTED)
set_target_properties(gpuleak::command PROPERTIES
                      IMPORTED_LOCATION "${_gpuleak_prefix}/bin/gpuleak")
unset(_gpuleak_prefix)
