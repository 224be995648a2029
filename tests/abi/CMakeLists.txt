sprig_add_pytest(abi test_abi.py)
set_property(TEST abi APPEND PROPERTY ENVIRONMENT
    "PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/cli:${PROJECT_SOURCE_DIR}/tests/package")

# The tests build the examples outside the tree. This puts them before the compiler's warnings and clang-tidy too.
file(GLOB examples CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/examples/*/*.c)
add_library(examples OBJECT ${examples})
target_link_libraries(examples PRIVATE sprig_headers)
target_compile_definitions(examples PRIVATE INNER="cpu.so")
