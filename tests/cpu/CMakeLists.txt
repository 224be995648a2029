sprig_add_pytest(backend_cpu test_cpu.py)
