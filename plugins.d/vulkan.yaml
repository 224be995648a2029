name: vulkan
kind: backend
library: ../vulkan.so
priority: 20
