include(CheckCSourceRuns)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND NOT CMAKE_CROSSCOMPILING)
    check_c_source_runs("int main(void) { return !__builtin_cpu_supports(\"avx2\"); }" SPRIG_RUNS_AVX2)
endif()
if(NOT SPRIG_RUNS_AVX2)
    message(STATUS "Leaving out the CUDA emulator: it needs x86-64 with AVX2")
    return()
endif()
set(fast -mavx2 -mfma -mf16c -fno-strict-aliasing -fcf-protection=none -fno-stack-protector)
enable_language(CXX)
set(backend ${PROJECT_SOURCE_DIR}/backends/cuda)

add_library(stand_in OBJECT machine.c mma.c stand_in.c stand_in_memory.c stand_in_stream.c)
target_include_directories(stand_in PUBLIC . ${backend})
target_link_libraries(stand_in PUBLIC sprig_headers)
# These two are the hardware, and the time of every emulated test goes to them.
set_source_files_properties(machine.c mma.c PROPERTIES COMPILE_OPTIONS "-fno-sanitize=all;${fast}")

# Compiles a .cu file as C++, for the emulated machine.
function(emulate target source)
    target_sources(${target} PRIVATE ${source})
    set(options -std=c++17 -include ${CMAKE_CURRENT_SOURCE_DIR}/intrinsics.h -fvisibility=hidden ${fast}
        -fno-math-errno -fno-exceptions -Wno-unknown-pragmas -O2)
    if(SPRIG_SANITIZE)
        # These checks of pointers would keep every local array in memory. ASan, the guard pages and the emulator's own
        # check of alignment see the same faults.
        list(APPEND options -g1 -fno-sanitize=null,alignment,object-size,pointer-overflow
            -fno-sanitize-address-use-after-scope)
    endif()
    set_source_files_properties(${source} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS "${options}")
endfunction()

# With its folder in LD_LIBRARY_PATH, the real plugin finds it too.
add_library(emulated_driver MODULE)
emulate(emulated_driver ${backend}/kernels/kernels.cu)
target_link_libraries(emulated_driver PRIVATE stand_in)
set_target_properties(emulated_driver PROPERTIES
    OUTPUT_NAME cuda SUFFIX .so.1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/emulator)

# As sprig_add_plugin would make it, but never installed.
add_library(plugin_cuda-emulated MODULE flavour.c)
target_link_libraries(plugin_cuda-emulated PRIVATE cuda_host)
add_dependencies(plugin_cuda-emulated emulated_driver)
set_target_properties(plugin_cuda-emulated PROPERTIES
    PREFIX "" OUTPUT_NAME cuda-emulated LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/sprig)
configure_file(${PROJECT_SOURCE_DIR}/plugins.d/cuda-emulated.yaml ${PROJECT_BINARY_DIR}/lib/sprig/plugins.d/ COPYONLY)

sprig_add_test(emulator SOURCES emulator_test.c LIBRARIES stand_in)
emulate(test_emulator planted.cu)
emulate(test_emulator dividing.cu)
sprig_add_test(cuda_models SOURCES models_test.c LIBRARIES test_op_by_op)
