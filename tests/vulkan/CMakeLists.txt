find_library(SPRIG_VULKAN_LOADER NAMES libvulkan.so.1 vulkan)
if(TARGET plugin_vulkan AND SPRIG_VULKAN_LOADER)
    add_library(vulkan_stand_in MODULE idle.c stand_in.c)
    target_include_directories(vulkan_stand_in SYSTEM PRIVATE ${SPRIG_VULKAN_HEADERS})
    target_compile_definitions(vulkan_stand_in PRIVATE REAL_LOADER="${SPRIG_VULKAN_LOADER}")
    target_link_libraries(vulkan_stand_in PRIVATE ${CMAKE_DL_LIBS})
    set_target_properties(vulkan_stand_in PROPERTIES
        OUTPUT_NAME vulkan SUFFIX .so.1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/vulkan-stand-in)

    # Started by the pytest files, which set up the driver.
    foreach(name calls full_size)
        add_executable(test_vulkan_${name} ${name}_test.c)
        target_link_libraries(test_vulkan_${name} PRIVATE test_support sprig_core)
        set_target_properties(test_vulkan_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)
    endforeach()
    target_link_libraries(test_vulkan_full_size PRIVATE test_op_by_op)
endif()

sprig_add_pytest(backend_vulkan .)
# The longest suites start first, so that no core idles at the end.
set_tests_properties(backend_vulkan PROPERTIES COST 2)
