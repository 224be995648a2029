pkg_check_modules(SERVER_LIBRARIES REQUIRED IMPORTED_TARGET libmicrohttpd libcrypto)

# The chat page is compiled in, as a list of bytes.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page.html)
file(READ page.html page HEX)
string(REGEX REPLACE "(..)" "0x\\1," page "${page}")
file(CONFIGURE OUTPUT page.inc CONTENT "${page}\n")

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(sprig_server STATIC ${sources})
target_include_directories(sprig_server PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(sprig_server PRIVATE tools_common sprig_text PkgConfig::SERVER_LIBRARIES Threads::Threads)
