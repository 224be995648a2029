sprig_add_plugin(model drafting.c plugin.c)
