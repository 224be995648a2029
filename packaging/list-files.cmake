# Runs last in an installation, and lists its files for `uninstall`. The build's install_manifest.txt will not do: every
# later installation or package overwrites it, and its paths are absolute.

set(files ${CMAKE_INSTALL_MANIFEST_FILES})
list(POP_BACK files script)
if(NOT script MATCHES "^(.*/)share/sprig/uninstall$")
    message(FATAL_ERROR "${script} was installed after share/sprig/uninstall")
endif()
set(root "${CMAKE_MATCH_1}")
string(LENGTH "${root}" root_length)

set(lines "")
foreach(file IN LISTS files)
    string(SUBSTRING "${file}" ${root_length} -1 relative)
    string(APPEND lines "${relative}\n")
endforeach()
set(list "${root}share/sprig/installed-files.txt")
file(WRITE "$ENV{DESTDIR}${list}" "${lines}")
file(CHMOD "$ENV{DESTDIR}${list}" PERMISSIONS OWNER_READ OWNER_WRITE GROUP_READ WORLD_READ)
list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${list}")
