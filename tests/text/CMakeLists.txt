add_executable(text_driver driver.c)
target_link_libraries(text_driver PRIVATE sprig_text PkgConfig::JANSSON)
set_target_properties(text_driver PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)

foreach(part tokenizer jinja chat reply)
    sprig_add_pytest(text_${part} test_${part}.py)
endforeach()
