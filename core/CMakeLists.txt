pkg_check_modules(YAML REQUIRED IMPORTED_TARGET yaml-0.1)

# Tests link the objects, to reach what the shared library hides.
file(GLOB sources CONFIGURE_DEPENDS *.c pipeline/*.c model/*.c decode/*.c check/*.c)
add_library(sprig_core OBJECT ${sources})
target_include_directories(sprig_core PUBLIC .)
target_compile_definitions(sprig_core PRIVATE SPRIG_VERSION="${PROJECT_VERSION}")
target_link_libraries(sprig_core PUBLIC sprig_headers PkgConfig::YAML ${CMAKE_DL_LIBS})

add_library(sprig SHARED)
target_link_libraries(sprig PRIVATE sprig_core PUBLIC sprig_headers)
sprig_publish_library(sprig sprig libsprig.map)
install(DIRECTORY include/sprig DESTINATION include)

sprig_add_subdirectories(.)
