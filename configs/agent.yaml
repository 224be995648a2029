# For coding agents, whose prompts start far above 8K and whose replies often quote them.
drafter:
  - {plugin: lookup, cutoff: none}
  - {plugin: mtp, cutoff: none}
