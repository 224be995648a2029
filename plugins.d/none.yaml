name: none
kind: drafter
library: ../none.so
priority: 0
