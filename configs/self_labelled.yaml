# Real photos get 3D labels from the shipped weights' own fits. An hour and a half on two cores. Give each run a new seed.
extends: gpu.yaml
output: ${runs}/self_labelled
steps: 1150
batch: 128
lifting_batch: 512
learning_rate: 4e-4
rate_factors: {generative: 0}
warmup: 30
decay_share: 1.0
checkpoint_every: 50
seed: 12
data:
  workers: 0
  fitted: ${data.cache}/keypoints3d.safetensors
  poses: ["${data.cache}/motion_train.safetensors", "${data.cache}/refitted.safetensors"]
  sources: {coco: {weight: 0.33}, lspet: {weight: 0.22}, synthetic: {weight: 0.45}}
