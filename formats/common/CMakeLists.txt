# Linked into each format plugin, so that a plugin still needs nothing from Sprig but the public headers.
add_library(format_common STATIC architecture.c blocks.c container.c input.c links.c views.c vocabulary.c)
target_include_directories(format_common PUBLIC .)
target_link_libraries(format_common PUBLIC sprig_headers)

# Apart, so that only the plugins that read JSON need Jansson.
add_library(format_hf STATIC hf_config.c hf_pipeline.c hf_tokenizer.c json.c)
target_link_libraries(format_hf PUBLIC format_common PkgConfig::JANSSON)
