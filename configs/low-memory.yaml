# A short context and an 8-bit KV cache, for machines with little memory to spare.
context: 4K
kv_dtype: int8
