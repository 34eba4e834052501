extends: data.yaml
stage: full
start_from:
  - ${runs}/keypoints/weights.safetensors
  - ${runs}/controlnet/weights.safetensors
  - ${runs}/lifting/weights.safetensors
steps: 2900
learning_rate: 1.5e-3
rate_factors: {discriminative: 0.16, keypoints: 0.5, regressor: 0.35, generative.controlnet: 0.5, generative.prompt: 0.5}
decay_share: 1.0
lifting_batch: 256
seed: 2
data: {sources: {coco: {weight: 0.45}, lspet: {weight: 0.2}, synthetic: {weight: 0.35}}}
