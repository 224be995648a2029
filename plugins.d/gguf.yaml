name: gguf
kind: format
library: ../gguf.so
priority: 10
