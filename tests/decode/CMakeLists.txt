sprig_add_test(sampler SOURCES sampler_test.c LIBRARIES sprig_core)
sprig_add_test(engine SOURCES engine_test.c fixture.c LIBRARIES sprig_core)
