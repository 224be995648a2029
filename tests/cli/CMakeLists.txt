foreach(suite chat commands errors pull shapes smollm2 tiny)
    sprig_add_pytest(cli_${suite} test_${suite}.py)
endforeach()
