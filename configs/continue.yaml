# More training for the shipped weights. Give each run a new seed, or it repeats the last one's samples.
extends: full.yaml
output: ${runs}/continue
start_from: [shipped]
steps: 4000
warmup: 100
seed: 5
