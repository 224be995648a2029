pkg_check_modules(CHECK REQUIRED IMPORTED_TARGET check)

add_library(test_support STATIC support/support.c)
target_include_directories(test_support PUBLIC support)
target_link_libraries(test_support PUBLIC sprig_headers PkgConfig::CHECK)
target_compile_definitions(test_support PUBLIC SOURCE_DIR="${PROJECT_SOURCE_DIR}" BUILD_DIR="${PROJECT_BINARY_DIR}")

add_library(test_op_by_op STATIC support/op_by_op.c ../tools/common/random_model.c)
target_link_libraries(test_op_by_op PUBLIC test_support sprig_core)

# A Check program, as the target test_NAME. Its sources define test_suite().
function(sprig_add_test name)
    cmake_parse_arguments(arg "" "" "SOURCES;LIBRARIES" ${ARGN})
    add_executable(test_${name} ${arg_SOURCES})
    target_link_libraries(test_${name} PRIVATE test_support ${arg_LIBRARIES})
    set_target_properties(test_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)
    add_test(NAME ${name} COMMAND test_${name})
    set_tests_properties(${name} PROPERTIES TIMEOUT 600)
endfunction()

# A pytest file. It finds the build in SPRIG_BUILD, and `tools/test --full` sets SPRIG_FULL for the slow cases.
set(SPRIG_PYTHON python3 CACHE STRING "A Python with the packages of tests/requirements.txt")
function(sprig_add_pytest name file)
    add_test(NAME ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
        COMMAND ${SPRIG_PYTHON} -B -m pytest -q -rs -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR}/${file})
    set_tests_properties(${name} PROPERTIES TIMEOUT 1800 ENVIRONMENT "SPRIG_BUILD=${PROJECT_BINARY_DIR}")
endfunction()

# A plugin for tests, with its manifest in test-plugins/, which is searched only when a test asks.
function(sprig_add_test_plugin name kind)
    add_library(test_plugin_${name} MODULE ${ARGN})
    target_link_libraries(test_plugin_${name} PRIVATE sprig_headers ${CMAKE_DL_LIBS})
    set_target_properties(test_plugin_${name} PROPERTIES
        PREFIX "" OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-plugins)
    file(WRITE ${PROJECT_BINARY_DIR}/test-plugins/${name}.yaml "name: ${name}\nkind: ${kind}\nlibrary: ${name}.so\n")
endfunction()

sprig_add_subdirectories(.)
