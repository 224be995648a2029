name: cpu
kind: backend
library: ../cpu.so
priority: 10
