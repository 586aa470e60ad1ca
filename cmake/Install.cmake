# The folder that holds everything is installed whole. In a wheel it is the Python package; in a
# prefix it is lib/gpuleak, and the command and the library are links into it.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

if(SKBUILD)
    set(home gpuleak)
    # pip unpacks this into the environment's prefix, so C users find the same layout either way.
    set(prefix ${SKBUILD_DATA_DIR})
else()
    set(home ${CMAKE_INSTALL_LIBDIR}/gpuleak)
    set(prefix .)
endif()

# Without root, the libraries that we link are often where the loader would not look.
set_target_properties(command gpuleak_private PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS command preload gpuleak_private gpuleak_bridge _heap DESTINATION ${home})
install(DIRECTORY src/python/gpuleak/ DESTINATION ${home}
        FILES_MATCHING PATTERN "*.py" PATTERN "*.pyi" PATTERN "py.typed"
        PATTERN "__pycache__" EXCLUDE)

set(generated ${PROJECT_BINARY_DIR}/package)
configure_file(cmake/gpuleak.pc.in ${generated}/gpuleak.pc @ONLY)
write_basic_package_version_file(${generated}/gpuleak-config-version.cmake
                                 COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
install(FILES include/gpuleak.h DESTINATION ${prefix}/include)
install(FILES ${generated}/gpuleak.pc DESTINATION ${prefix}/share/pkgconfig)
install(FILES cmake/gpuleak-config.cmake ${generated}/gpuleak-config-version.cmake
        DESTINATION ${prefix}/share/cmake/gpuleak)

if(NOT SKBUILD)
    file(RELATIVE_PATH from_bin ${CMAKE_INSTALL_PREFIX}/bin ${CMAKE_INSTALL_FULL_LIBDIR})
    file(CREATE_LINK ${from_bin}/gpuleak/gpuleak ${generated}/gpuleak SYMBOLIC)
    file(CREATE_LINK gpuleak/libgpuleak.so ${generated}/libgpuleak.so SYMBOLIC)
    install(FILES ${generated}/gpuleak DESTINATION bin)
    install(FILES ${generated}/libgpuleak.so TYPE LIB)
endif()
