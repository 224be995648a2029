# Only the headers are needed to build: the plugin opens the Vulkan loader when it starts.
find_path(SPRIG_VULKAN_HEADERS vulkan/vulkan_core.h HINTS $ENV{VULKAN_SDK}/include)
find_program(SPRIG_GLSLANG NAMES glslangValidator glslang HINTS $ENV{VULKAN_SDK}/bin)
if(NOT SPRIG_VULKAN_HEADERS OR NOT SPRIG_GLSLANG)
    message(NOTICE "Leaving out the vulkan backend: it needs the Vulkan headers and glslang "
                   "(on Debian and Ubuntu, libvulkan-dev and glslang-tools)")
    return()
endif()
find_package(ZLIB REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.c)
file(GLOB shader_includes CONFIGURE_DEPENDS shaders/*.glsl shaders/*.h)
set(embedded "#include \"shaders.h\"\n")

# Compiles shaders/SOURCE.comp, with any further flags, into the shader_NAME of shaders.h.
macro(add_shader name source)
    add_custom_command(OUTPUT ${name}.spv.h
        COMMAND ${SPRIG_GLSLANG} --quiet --target-env vulkan1.2 ${ARGN} --vn ${name}_words -o ${name}.spv.h
                ${CMAKE_CURRENT_SOURCE_DIR}/shaders/${source}.comp
        DEPENDS shaders/${source}.comp ${shader_includes}
        COMMENT "Compiling the shader ${name}")
    list(APPEND sources ${CMAKE_CURRENT_BINARY_DIR}/${name}.spv.h)
    string(APPEND embedded "#include \"${name}.spv.h\"\n"
        "const shader shader_${name} = {\"${name}\", ${name}_words, sizeof ${name}_words};\n")
endmacro()

foreach(name append attend copy delta_mix delta_scan embed merge pick prepare stream)
    add_shader(${name} ${name})
endforeach()
foreach(name matmul matvec)
    add_shader(${name}_dot ${name} -DINTEGER_DOT)
    add_shader(${name}_float ${name} -DFLOATS)
    add_shader(${name}_plain ${name})
endforeach()
file(GENERATE OUTPUT embedded.c CONTENT "${embedded}")

sprig_add_plugin(vulkan ${sources} ${CMAKE_CURRENT_BINARY_DIR}/embedded.c)
target_include_directories(plugin_vulkan PRIVATE .)
target_include_directories(plugin_vulkan SYSTEM PRIVATE ${SPRIG_VULKAN_HEADERS})
target_link_libraries(plugin_vulkan PRIVATE ZLIB::ZLIB ${CMAKE_DL_LIBS})
