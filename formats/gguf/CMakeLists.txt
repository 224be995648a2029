sprig_add_plugin(gguf bind.c header.c plugin.c rotation.c shape.c tensors.c tokenizer.c)
target_link_libraries(plugin_gguf PRIVATE format_common)
