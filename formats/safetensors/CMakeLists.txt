sprig_add_plugin(safetensors bind.c folder.c mlx.c plugin.c shards.c)
target_link_libraries(plugin_safetensors PRIVATE format_hf)
