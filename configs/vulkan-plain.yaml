# A Vulkan device alone, with no drafting and no fallback.
backend: {plugin: vulkan, device: auto}   # or an index, or part of a name
drafter: none
