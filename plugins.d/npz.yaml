name: npz
kind: format
library: ../npz.so
priority: 10
