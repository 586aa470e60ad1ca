cmake_minimum_required(VERSION 3.18)
file(STRINGS pyproject.toml version_line REGEX "^version = ")
string(REGEX MATCH "[0-9.]+" version "${version_line}")
project(gpuleak VERSION ${version} LANGUAGES C)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS pyproject.toml)

option(GPULEAK_TESTS "Build the tests and their fixtures" OFF)
option(GPULEAK_ABLATION "Also build the library that the benchmarks switch on and off" OFF)
option(GPULEAK_WERROR "Treat compiler warnings as errors" OFF)
set(GPULEAK_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_definitions(_GNU_SOURCE GPULEAK_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wformat=2 -Wno-format-nonliteral)
if(GPULEAK_WERROR)
    add_compile_options(-Werror)
endif()
if(GPULEAK_SANITIZE)
    add_compile_options(-fsanitize=${GPULEAK_SANITIZE} -fno-sanitize-recover=all
                        -fno-omit-frame-pointer)
    add_link_options(-fsanitize=${GPULEAK_SANITIZE})
endif()

# Everything gpuleak needs at run time sits in one folder, which is also the Python package, so
# each part finds the others beside itself in a build tree, a prefix or a wheel.
set(GPULEAK_HOME ${PROJECT_BINARY_DIR}/python/gpuleak)

include(cmake/Dependencies.cmake)

# Each room is its own include root, and sees only that and common's.
foreach(room common preload python command)
    add_subdirectory(src/${room})
endforeach()

include(cmake/Install.cmake)

if(GPULEAK_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()
