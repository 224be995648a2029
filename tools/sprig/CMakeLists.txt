pkg_check_modules(CLI_LIBRARIES REQUIRED IMPORTED_TARGET libcurl libcrypto libedit libutf8proc)

file(GLOB sources CONFIGURE_DEPENDS *.c */*.c)
add_executable(sprig_cli ${sources})
target_link_libraries(sprig_cli PRIVATE sprig_server tools_common sprig_text PkgConfig::CLI_LIBRARIES)
set_target_properties(sprig_cli PROPERTIES OUTPUT_NAME sprig)
install(TARGETS sprig_cli DESTINATION bin)

file(MAKE_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
file(CREATE_LINK sprig ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/ninfer-serve SYMBOLIC)
install(FILES ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/ninfer-serve DESTINATION bin)
