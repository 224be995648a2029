sprig_add_pytest(backend_cpu test_cpu.py)
sprig_add_pytest(backend_cpu_others test_other_cpus.py)
