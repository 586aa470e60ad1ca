# The folder that holds everything is installed whole. In a wheel it is the Python package; in a
# prefix it is lib/gpuleak, and the command and the library are links into it.
include(GNUInstallDirs)
if(SKBUILD)
    set(home gpuleak)
else()
    set(home ${CMAKE_INSTALL_LIBDIR}/gpuleak)
endif()

install(TARGETS command preload gpuleak_private gpuleak_bridge DESTINATION ${home})
install(DIRECTORY ${GPULEAK_HOME}/ DESTINATION ${home}
        FILES_MATCHING PATTERN "*.py" PATTERN "*.pyi" PATTERN "py.typed" PATTERN "*.abi3.so"
        PATTERN "__pycache__" EXCLUDE)

if(SKBUILD)
    install(FILES include/gpuleak.h DESTINATION ${home}/include)
else()
    install(FILES include/gpuleak.h TYPE INCLUDE)
    file(RELATIVE_PATH from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
    file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/links)
    file(CREATE_LINK ${from_bin}/gpuleak/gpuleak ${PROJECT_BINARY_DIR}/links/gpuleak SYMBOLIC)
    file(CREATE_LINK gpuleak/libgpuleak.so ${PROJECT_BINARY_DIR}/links/libgpuleak.so SYMBOLIC)
    install(FILES ${PROJECT_BINARY_DIR}/links/gpuleak TYPE BIN)
    install(FILES ${PROJECT_BINARY_DIR}/links/libgpuleak.so TYPE LIB)
endif()
