# What an installation holds besides the programs, libraries and plugins, and the packages made from it.

install(DIRECTORY ${PROJECT_SOURCE_DIR}/configs DESTINATION share/sprig)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs ${PROJECT_SOURCE_DIR}/examples DESTINATION share/doc/sprig)
install(FILES ${PROJECT_SOURCE_DIR}/drafters/lookup/lookup.c DESTINATION share/doc/sprig/examples/drafter)
install(FILES ${PROJECT_SOURCE_DIR}/README.md DESTINATION share/doc/sprig)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION share/doc/sprig RENAME copyright)
# The manual links to these two by their places in the source tree.
file(CREATE_LINK copyright ${CMAKE_CURRENT_BINARY_DIR}/LICENSE SYMBOLIC)
file(CREATE_LINK ../../sprig/configs ${CMAKE_CURRENT_BINARY_DIR}/configs SYMBOLIC)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/LICENSE ${CMAKE_CURRENT_BINARY_DIR}/configs DESTINATION share/doc/sprig)
foreach(program sprig ninfer-serve)
    install(FILES completion.bash DESTINATION share/bash-completion/completions RENAME ${program})
endforeach()

# The man page is made from the program's own help.
if(NOT CMAKE_CROSSCOMPILING)
    add_custom_command(OUTPUT sprig.1 VERBATIM
        COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/man-page.sh $<TARGET_FILE:sprig_cli> sprig.1
        DEPENDS sprig_cli man-page.sh sprig.1.in)
    add_custom_target(man_page ALL DEPENDS sprig.1)
    file(GENERATE OUTPUT ninfer-serve.1 CONTENT ".so man1/sprig.1\n")
    install(FILES ${CMAKE_CURRENT_BINARY_DIR}/sprig.1 ${CMAKE_CURRENT_BINARY_DIR}/ninfer-serve.1
        DESTINATION share/man/man1)
endif()

function(install_pkg_config name description libraries)
    configure_file(sprig.pc.in ${name}.pc @ONLY)
    install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${name}.pc DESTINATION lib/pkgconfig)
endfunction()
install_pkg_config(sprig "Sprig's inference engine" "-L\${libdir} -lsprig")
install_pkg_config(sprig-text "Sprig's tokenizer, chat templates and grammars" "-L\${libdir} -lsprig-text")
install_pkg_config(sprig-plugin "The headers for a Sprig plugin, which links to no library of Sprig's" -lm)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(SprigConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(EXPORT Sprig NAMESPACE Sprig:: FILE SprigConfig.cmake DESTINATION lib/cmake/Sprig)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/SprigConfigVersion.cmake DESTINATION lib/cmake/Sprig)

# After every other rule, so that the list is whole.
install(PROGRAMS uninstall DESTINATION share/sprig)
install(SCRIPT list-files.cmake)

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_FILE_NAME sprig-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_PACKAGE_CONTACT "The Sprig maintainers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "inference engine for ternary and other low-bit language models")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "The sprig program and its server, the libraries and headers for embedding it, and
plugins for file formats, backends and speculative decoding.")
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
set(CPACK_DEBIAN_PACKAGE_DEPENDS ca-certificates)
# The GPU backends open their drivers when they start, so the package works without any.
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libvulkan1, bash-completion")
include(CPack)
