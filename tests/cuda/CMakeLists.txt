foreach(suite compiled counts emulated)
    sprig_add_pytest(cuda_${suite} test_${suite}.py)
endforeach()
# SPRIG_EMULATE_EVERYTHING needs it.
set_tests_properties(cuda_emulated PROPERTIES TIMEOUT 10800)
