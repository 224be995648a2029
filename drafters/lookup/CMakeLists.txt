sprig_add_plugin(lookup lookup.c)
