name: safetensors
kind: format
library: ../safetensors.so
priority: 10
