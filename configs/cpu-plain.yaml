# The CPU alone, with no drafting and no fallback.
backend: {plugin: cpu, threads: auto}
drafter: none
