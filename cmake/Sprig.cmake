# Compiler settings and the helpers that every folder uses.

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# The build tree is laid out like an installation, so both find their plugins the same way.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
# CMake pads a build-tree RPATH with an empty entry, which would search the working directory for libraries.
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
set(CMAKE_INSTALL_RPATH "$ORIGIN/../lib")
# Whatever the umask of whoever installs or packages it.
set(CMAKE_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)

# A fused multiply-add that the compiler chose would make the bits depend on which loop a row went through.
add_compile_options(-Wall -Wextra -Wshadow -ffp-contract=off)
add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64)
if(SPRIG_WERROR)
    add_compile_options(-Werror)
endif()
if(SPRIG_SANITIZE)
    add_compile_options(-fsanitize=${SPRIG_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g)
    add_link_options(-fsanitize=${SPRIG_SANITIZE})
endif()

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)

add_library(sprig_headers INTERFACE)
target_include_directories(sprig_headers INTERFACE
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/core/include> $<INSTALL_INTERFACE:include>)
target_link_libraries(sprig_headers INTERFACE m)
set_target_properties(sprig_headers PROPERTIES EXPORT_NAME plugin)
install(TARGETS sprig_headers EXPORT Sprig)

# Installs a shared library as Sprig::NAME, with only the symbols that its version script lists.
function(sprig_publish_library target name script)
    set(script ${CMAKE_CURRENT_SOURCE_DIR}/${script})
    target_link_options(${target} PRIVATE LINKER:--version-script=${script})
    set_target_properties(${target} PROPERTIES
        VERSION ${PROJECT_VERSION} SOVERSION 0 EXPORT_NAME ${name} LINK_DEPENDS ${script})
    install(TARGETS ${target} EXPORT Sprig DESTINATION lib)
endfunction()

# Adds each folder under `parent` that has a CMakeLists.txt.
function(sprig_add_subdirectories parent)
    file(GLOB lists CONFIGURE_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/${parent}/*/CMakeLists.txt)
    foreach(list ${lists})
        get_filename_component(folder ${list} DIRECTORY)
        add_subdirectory(${folder})
    endforeach()
endfunction()

# Builds lib/sprig/NAME.so from the public headers alone, as the target plugin_NAME, with its manifest.
function(sprig_add_plugin name)
    add_library(plugin_${name} MODULE ${ARGN})
    target_link_libraries(plugin_${name} PRIVATE sprig_headers)
    set_target_properties(plugin_${name} PROPERTIES
        PREFIX "" OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/sprig)
    set(manifest ${PROJECT_SOURCE_DIR}/plugins.d/${name}.yaml)
    configure_file(${manifest} ${PROJECT_BINARY_DIR}/lib/sprig/plugins.d/${name}.yaml COPYONLY)
    install(TARGETS plugin_${name} DESTINATION lib/sprig)
    install(FILES ${manifest} DESTINATION lib/sprig/plugins.d)
endfunction()
