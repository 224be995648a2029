# The CPU alone, with no fallback, drafting with the model's MTP head if it has one.
backend: {plugin: cpu, threads: auto}
drafter: mtp
