# An NVIDIA card alone, with no drafting and no fallback.
backend: {plugin: cuda, device: auto}
drafter: none
