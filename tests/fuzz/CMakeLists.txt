file(GLOB targets CONFIGURE_DEPENDS target_*.c)

# tools/fuzz builds with fuzzer-no-link, and gets libFuzzer. Every other build gets the driver that the tests use.
if(SPRIG_SANITIZE MATCHES fuzzer)
    add_executable(fuzz libfuzzer.c)
    target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
    target_compile_definitions(sprig_text PRIVATE FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION)
else()
    add_executable(fuzz replay.c)
    sprig_add_pytest(fuzz test_fuzz.py)
endif()
target_sources(fuzz PRIVATE fuzz.c mutate.c ${targets})
target_compile_definitions(fuzz PRIVATE TINY_MODEL="${PROJECT_SOURCE_DIR}/tests/data/tiny/tiny-PQ2_0.gguf")
target_link_libraries(fuzz PRIVATE sprig_server tools_common sprig_text)
set_target_properties(fuzz PROPERTIES ENABLE_EXPORTS ON RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)
add_dependencies(fuzz plugin_cpu plugin_gguf plugin_mtp plugin_ninfer plugin_none plugin_npz plugin_reference
                 plugin_safetensors)
