# The built-in defaults. Copy this file, change what you need, and pass it with -c.
# Every key is described in docs/configuration.md.

# model: bonsai2-2b     # a path, hf:OWNER/REPO[/FILE], or a name that `sprig pull` knows
backend: auto           # every installed backend, by priority; or cpu, or a list to try in order
drafter:
  plugin: mtp           # or model, lookup or none
  head: auto            # the model's own head, the one known for it, or anything that `model` may be
  draft_tokens: auto    # or a fixed number up to 15
  cutoff: 8192          # no drafting past this position; `none` lifts it
context: auto           # the model's limit, or the most that fits
kv_dtype: bf16          # or int8
weights: stored         # q8 or q4 quantises a float checkpoint at load
# sampling: {temperature: 0.7, top_p: 0.8, top_k: 20}   # unset keys take the publisher's values
server: {host: 127.0.0.1, port: 8080, parallel: 4}
