name: mtp
kind: drafter
library: ../mtp.so
priority: 0
