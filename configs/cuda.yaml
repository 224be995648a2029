# An NVIDIA card, with no fallback. `device` is the driver's index, or part of the card's name.
backend: {plugin: cuda, device: auto}
