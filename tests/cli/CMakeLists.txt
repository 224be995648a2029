foreach(suite chat commands drafting errors network_drafters pull saved_files self_check shapes smollm2 tiny)
    sprig_add_pytest(cli_${suite} test_${suite}.py)
endforeach()
