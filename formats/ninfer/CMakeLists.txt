sprig_add_plugin(ninfer bind.c bindings.c join.c objects.c payload.c plugin.c rotation.c row_split.c)
target_link_libraries(plugin_ninfer PRIVATE format_hf)
