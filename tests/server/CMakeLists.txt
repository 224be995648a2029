add_library(gate_backend MODULE gate_backend.c)
target_link_libraries(gate_backend PRIVATE sprig_headers ${CMAKE_DL_LIBS})
target_compile_definitions(gate_backend PRIVATE CPU_PLUGIN="$<TARGET_FILE:plugin_cpu>")
set_target_properties(gate_backend PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/gate)
file(CONFIGURE OUTPUT gate/gate.yaml CONTENT "name: gate\nkind: backend\nlibrary: gate_backend.so\n")

sprig_add_test(tool_calls SOURCES tool_calls_test.c LIBRARIES sprig_text)

# In few processes, since importing the clients' packages takes longer than most of the tests.
sprig_add_pytest(server .)
set_tests_properties(server PROPERTIES COST 1)
