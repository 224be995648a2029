set(SPRIG_CUDA_ARCHITECTURES "80;86;89;90;120" CACHE STRING
    "The cards that get machine code, as far as nvcc knows them; others compile the PTX at first use")

# The emulated plugin of tests/emulator has the same host code.
add_library(cuda_host OBJECT EXCLUDE_FROM_ALL
    cache.c device.c driver.c executable.c fusion.c launch.c launch_matmul.c launch_mixer.c memory.c plugin.c
    prefetch.c queue.c tiles.c weight.c)
target_include_directories(cuda_host PUBLIC .)
target_link_libraries(cuda_host PUBLIC sprig_headers ${CMAKE_DL_LIBS})

find_program(SPRIG_NVCC nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda /opt/cuda PATH_SUFFIXES bin
    DOC "NVIDIA's compiler, or OFF to leave the cuda backend out")
if(SPRIG_NVCC)
    execute_process(COMMAND ${SPRIG_NVCC} --version OUTPUT_VARIABLE banner)
    string(REGEX MATCH "release ([0-9]+)\\.([0-9]+)" release "${banner}")
endif()
if(NOT release OR "${CMAKE_MATCH_1}.${CMAKE_MATCH_2}" VERSION_LESS 11.8)
    message(STATUS "Leaving out the cuda backend: it needs nvcc 11.8 or newer")
    return()
endif()
math(EXPR toolkit "${CMAKE_MATCH_1} * 1000 + ${CMAKE_MATCH_2} * 10")

# nvcc refuses a host compiler that is newer than itself, which must not stop the rest of the build.
if(NOT SPRIG_NVCC STREQUAL SPRIG_WORKING_NVCC)
    execute_process(COMMAND ${SPRIG_NVCC} -x cu -arch=compute_80 -ptx -o ${CMAKE_CURRENT_BINARY_DIR}/empty.ptx /dev/null
        RESULT_VARIABLE failed ERROR_VARIABLE why)
    if(failed)
        message(STATUS "Leaving out the cuda backend: ${SPRIG_NVCC} does not work here:\n${why}")
        return()
    endif()
    set(SPRIG_WORKING_NVCC ${SPRIG_NVCC} CACHE INTERNAL "")
endif()

# The slow half of the compiler runs once for the cards that can overlap launches, and once for the others.
execute_process(COMMAND ${SPRIG_NVCC} --list-gpu-code OUTPUT_VARIABLE known)
set(older compute_80)
set(newer compute_90)
foreach(architecture ${SPRIG_CUDA_ARCHITECTURES})
    if(architecture LESS 80)
        message(STATUS "Leaving out machine code for sm_${architecture}: the kernels need sm_80")
    elseif(NOT known MATCHES "sm_${architecture}\n")
        message(STATUS "Leaving out machine code for sm_${architecture}, which this nvcc does not know")
    elseif(architecture LESS 90)
        string(APPEND older ,sm_${architecture})
    else()
        string(APPEND newer ,sm_${architecture})
    endif()
endforeach()
set(codes "-gencode=arch=compute_80,code=[${older}]")
if(NOT newer STREQUAL compute_90)
    list(APPEND codes "-gencode=arch=compute_90,code=[${newer}]")
endif()

set(fatbin ${PROJECT_BINARY_DIR}/cuda-kernels.fatbin)
file(GLOB kernel_files CONFIGURE_DEPENDS kernels/*)
# Warning 128 is about loops that a template's argument makes unreachable.
add_custom_command(OUTPUT ${fatbin} VERBATIM
    COMMAND ${SPRIG_NVCC} -std=c++17 -O3 --fmad=false -diag-suppress 128 --threads 0 -fatbin ${codes}
        -I${PROJECT_SOURCE_DIR}/core/include -o ${fatbin} ${CMAKE_CURRENT_SOURCE_DIR}/kernels/kernels.cu
    DEPENDS ${kernel_files} ${PROJECT_SOURCE_DIR}/core/include/sprig/ops.h ${PROJECT_SOURCE_DIR}/core/include/sprig/tensor.h
    COMMENT "Compiling the CUDA kernels")

sprig_add_plugin(cuda flavour.c)
target_link_libraries(plugin_cuda PRIVATE cuda_host)
set_source_files_properties(flavour.c PROPERTIES OBJECT_DEPENDS ${fatbin})
target_compile_definitions(plugin_cuda PRIVATE FATBIN="${fatbin}" TOOLKIT=${toolkit})
# A compiler cache would not see the included file change.
set_target_properties(plugin_cuda PROPERTIES C_COMPILER_LAUNCHER "")
