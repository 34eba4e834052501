# A long run from the shipped weights, for one GPU and a dozen cores. Give each run a new seed.
extends: full.yaml
output: ${runs}/gpu
start_from: [shipped]
steps: 2567
batch: 384
lifting_batch: 1536
learning_rate: 2e-3
rate_factors: {discriminative: 0.25, keypoints: 0.5, regressor: 0.45}
weight_decay: 0.06
warmup: 60
decay_share: 0.7
prior_weight: 0.08
prior_reads_depth: true
checkpoint_every: 500
compile: true
seed: 11
data:
  workers: 8
  train_scenes: 50000
  masks: {coco: "${data.cache}/masks/coco"}
  sources: {coco: {weight: 0.34}, lspet: {weight: 0.18}, synthetic: {weight: 0.48}}
