add_library(format_host STATIC host.c)
target_link_libraries(format_host PUBLIC sprig_headers ${CMAKE_DL_LIBS})
target_compile_definitions(format_host PRIVATE PLUGIN_DIR="${PROJECT_BINARY_DIR}/lib/sprig")
add_dependencies(format_host plugin_gguf plugin_ninfer plugin_npz plugin_safetensors)

add_executable(format_dump dump.c)
target_link_libraries(format_dump PRIVATE format_host PkgConfig::JANSSON)
set_target_properties(format_dump PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)

sprig_add_test(formats_damage SOURCES damage_test.c LIBRARIES format_host Threads::Threads)
sprig_add_pytest(formats_gguf test_gguf.py)
sprig_add_pytest(formats_npz test_npz.py)
sprig_add_pytest(formats_safetensors test_safetensors.py)
sprig_add_pytest(formats_tiny test_tiny.py)
