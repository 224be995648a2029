# The commands' own suites run under the sanitizers.
if(NOT SPRIG_SANITIZE)
    sprig_add_pytest(docs .)
    set_property(TEST docs APPEND PROPERTY ENVIRONMENT
        "PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/cli:${PROJECT_SOURCE_DIR}/tests/server")
endif()
