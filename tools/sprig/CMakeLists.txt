pkg_check_modules(CLI_LIBRARIES REQUIRED IMPORTED_TARGET libcurl libcrypto libedit)

file(GLOB sources CONFIGURE_DEPENDS *.c hub/*.c)
add_executable(sprig_cli ${sources})
target_link_libraries(sprig_cli PRIVATE sprig sprig_text PkgConfig::JANSSON PkgConfig::CLI_LIBRARIES)
# CMake pads a build-tree RPATH with an empty entry, which would search the working directory for libraries.
set_target_properties(sprig_cli PROPERTIES OUTPUT_NAME sprig BUILD_WITH_INSTALL_RPATH ON)
install(TARGETS sprig_cli DESTINATION bin)
