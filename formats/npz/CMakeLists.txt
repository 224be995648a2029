pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET zlib)
sprig_add_plugin(npz npy.c plugin.c zip.c)
target_link_libraries(plugin_npz PRIVATE format_hf PkgConfig::ZLIB)
