sprig_add_pytest(backend_cpu test_cpu.py)
sprig_add_pytest(backend_cpu_others test_other_cpus.py)

set(backend ${PROJECT_SOURCE_DIR}/backends/cpu)
sprig_add_test(cpu_chores SOURCES chore_test.c ${backend}/pool.c ${backend}/read_ahead.c LIBRARIES Threads::Threads)
target_include_directories(test_cpu_chores PRIVATE ${backend})

sprig_add_test(cpu_pool SOURCES pool_test.c ${backend}/pool.c LIBRARIES Threads::Threads)
target_include_directories(test_cpu_pool PRIVATE ${backend})

sprig_add_test(cpu_attention SOURCES attention_test.c LIBRARIES ${CMAKE_DL_LIBS})
target_compile_definitions(test_cpu_attention PRIVATE CPU_PLUGIN="$<TARGET_FILE:plugin_cpu>"
                                                      CPU_LEVELS="$<JOIN:$<TARGET_PROPERTY:plugin_cpu,KERNEL_LEVELS>, >")
add_dependencies(test_cpu_attention plugin_cpu)

sprig_add_test(cpu_pick SOURCES pick_test.c LIBRARIES ${CMAKE_DL_LIBS})
target_compile_definitions(test_cpu_pick PRIVATE CPU_PLUGIN="$<TARGET_FILE:plugin_cpu>")
add_dependencies(test_cpu_pick plugin_cpu)
