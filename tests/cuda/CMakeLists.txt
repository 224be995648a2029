foreach(suite compiled counts emulated)
    sprig_add_pytest(cuda_${suite} test_${suite}.py)
endforeach()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    sprig_add_test(cuda_models SOURCES models_test.c LIBRARIES sprig_core)
endif()
