# A Vulkan device alone, with no fallback, drafting with the model's MTP head if it has one.
backend: {plugin: vulkan, device: auto}   # or an index, or part of a name
drafter: mtp
