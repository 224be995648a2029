name: cuda
kind: backend
library: ../cuda.so
priority: 30
