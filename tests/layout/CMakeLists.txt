# It reads only the sources, which are the same in a sanitized build.
if(NOT SPRIG_SANITIZE)
    sprig_add_pytest(layout test_includes.py)
endif()
