sprig_add_plugin(reference backend.c ops.c plugin.c)
