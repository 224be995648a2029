name: lookup
kind: drafter
library: ../lookup.so
priority: 0
