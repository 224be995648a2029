sprig_add_test(compare_statistics SOURCES statistics_test.c ${PROJECT_SOURCE_DIR}/tools/sprig/statistics.c)
target_include_directories(test_compare_statistics PRIVATE ${PROJECT_SOURCE_DIR}/tools/sprig)
sprig_add_test(compare_arrivals SOURCES arrivals_test.c ${PROJECT_SOURCE_DIR}/tools/sprig/compare/arrivals.c)
target_include_directories(test_compare_arrivals PRIVATE ${PROJECT_SOURCE_DIR}/tools/sprig)

add_library(hasty_plugin MODULE hasty_plugin.c)
target_link_libraries(hasty_plugin PRIVATE sprig_headers ${CMAKE_DL_LIBS})
target_compile_definitions(hasty_plugin PRIVATE CPU_PLUGIN="$<TARGET_FILE:plugin_cpu>")
set_target_properties(hasty_plugin PROPERTIES
    PREFIX "" OUTPUT_NAME hasty LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
file(GENERATE OUTPUT hasty.yaml CONTENT "{name: hasty, kind: backend, library: hasty.so, explicit: true}\n")

foreach(suite pipelines servers)
    sprig_add_pytest(compare_${suite} test_${suite}.py)
    set_property(TEST compare_${suite} APPEND PROPERTY
        ENVIRONMENT "PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/cli:${PROJECT_SOURCE_DIR}/tests/server")
endforeach()
