name: model
kind: drafter
library: ../model.so
priority: 0
