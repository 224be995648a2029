sprig_add_plugin(mtp drafting.c find_head.c network.c plugin.c shortlist.c)
target_link_libraries(plugin_mtp PRIVATE ${CMAKE_DL_LIBS})

configure_file(heads/smollm2-135m-mtp.npz ${PROJECT_BINARY_DIR}/share/sprig/heads/smollm2-135m-mtp.npz COPYONLY)
install(DIRECTORY heads DESTINATION share/sprig)
