sprig_add_test_plugin(scripted drafter scripted.c)
sprig_add_test_plugin(block drafter block.c)
sprig_add_test_plugin(spy drafter spy.c)
target_compile_definitions(test_plugin_spy PRIVATE MTP_PLUGIN="$<TARGET_FILE:plugin_mtp>")

sprig_add_test(speculation SOURCES speculation_test.c ../decode/fixture.c LIBRARIES sprig_core)
sprig_add_test(mtp SOURCES mtp_test.c ../decode/fixture.c LIBRARIES sprig_core)
sprig_add_test(network_drafters SOURCES network_test.c ../decode/fixture.c LIBRARIES sprig_core)
sprig_add_test(pacing SOURCES pacing_test.c LIBRARIES sprig_core)
