# The package is copied beside the libraries, where the preload looks for it.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/gpuleak
     gpuleak/*.py gpuleak/*.pyi gpuleak/py.typed)
foreach(source ${sources})
    add_custom_command(
        OUTPUT ${GPULEAK_HOME}/${source}
        COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_CURRENT_SOURCE_DIR}/gpuleak/${source}
                ${GPULEAK_HOME}/${source}
        DEPENDS gpuleak/${source})
    list(APPEND copies ${GPULEAK_HOME}/${source})
endforeach()
add_custom_target(python_package ALL DEPENDS ${copies})
