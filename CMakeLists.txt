cmake_minimum_required(VERSION 3.20)
project(sprig VERSION 0.1.0 LANGUAGES C)

option(SPRIG_TESTS "Build the tests" OFF)
option(SPRIG_WERROR "Treat warnings as errors" OFF)
set(SPRIG_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")
if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

include(cmake/Sprig.cmake)

add_subdirectory(core)
sprig_add_subdirectories(formats)
sprig_add_subdirectories(backends)
sprig_add_subdirectories(drafters)
sprig_add_subdirectories(tools)
add_subdirectory(packaging)

if(SPRIG_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()
