name: ninfer
kind: format
library: ../ninfer.so
priority: 10
