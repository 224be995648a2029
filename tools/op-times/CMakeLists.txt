# A helper of tools/gpu-check, which is not installed.
add_executable(op-times op_times.c)
target_link_libraries(op-times PRIVATE tools_common)
