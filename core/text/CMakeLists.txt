pkg_check_modules(PCRE2 REQUIRED IMPORTED_TARGET libpcre2-8)
pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET libutf8proc)

file(GLOB sources CONFIGURE_DEPENDS *.c grammar/*.c jinja/*.c)
add_library(sprig_text SHARED ${sources})
target_link_libraries(sprig_text PUBLIC sprig_headers PRIVATE PkgConfig::PCRE2 PkgConfig::UTF8PROC PkgConfig::JANSSON)
set_target_properties(sprig_text PROPERTIES OUTPUT_NAME sprig-text)
sprig_publish_library(sprig_text text libsprig-text.map)
