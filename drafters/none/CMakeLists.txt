sprig_add_plugin(none none.c)
