# A gentle run from the shipped weights, for two hours on two cores. Give each run a new seed.
extends: gpu.yaml
output: ${runs}/cpu
steps: 1350
batch: 96
lifting_batch: 384
learning_rate: 6e-4
rate_factors: {generative: 0}
warmup: 30
decay_share: 0.9
checkpoint_every: 50
seed: 31
data: {workers: 0}
