# What the commands, the server and the downloader all stand on.
pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET libutf8proc)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(tools_common STATIC ${sources})
target_link_libraries(tools_common PUBLIC sprig PkgConfig::JANSSON PRIVATE PkgConfig::UTF8PROC)
