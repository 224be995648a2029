sprig_add_test_plugin(faulty backend faulty_backend.c)
target_compile_definitions(test_plugin_faulty PRIVATE CPU_PLUGIN="$<TARGET_FILE:plugin_cpu>")
