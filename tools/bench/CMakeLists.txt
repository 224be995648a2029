# A benchmark, which is not installed.
add_executable(round-costs round_costs.c)
target_link_libraries(round-costs PRIVATE tools_common)
