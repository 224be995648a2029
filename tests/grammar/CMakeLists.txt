add_executable(grammar_driver driver.c)
target_link_libraries(grammar_driver PRIVATE sprig_text PkgConfig::JANSSON)
# A measurement rather than a test; docs/constrained-output.md says how to run it.
add_executable(mask_cost mask_cost.c)
target_link_libraries(mask_cost PRIVATE sprig sprig_text)
set_target_properties(grammar_driver mask_cost PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)

foreach(part schemas tools run)
    sprig_add_pytest(grammar_${part} test_${part}.py)
endforeach()
