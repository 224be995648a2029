# A sanitized build is nothing to package.
if(NOT SPRIG_SANITIZE)
    sprig_add_pytest(package test_package.py)
    set_property(TEST package APPEND PROPERTY ENVIRONMENT "PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/cli")
endif()
