name: reference
kind: backend
library: ../reference.so
explicit: true
