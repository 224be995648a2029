name: cuda-emulated
kind: backend
library: ../cuda-emulated.so
explicit: true
