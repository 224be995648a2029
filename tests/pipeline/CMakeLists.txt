add_library(fake_plugin MODULE fake_plugin.c)
target_link_libraries(fake_plugin PRIVATE sprig_headers ${CMAKE_DL_LIBS})
set_target_properties(fake_plugin PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

sprig_add_test(config SOURCES config_test.c LIBRARIES sprig_core)
sprig_add_test(registry SOURCES registry_test.c LIBRARIES sprig_core)
target_compile_definitions(test_registry PRIVATE FAKE_PLUGIN="$<TARGET_FILE:fake_plugin>")
add_dependencies(test_registry plugin_none fake_plugin)

sprig_add_pytest(run_script test_run_script.py)
