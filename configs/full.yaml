extends: data.yaml
stage: full
start_from:
  - ${runs}/keypoints/weights.safetensors
  - ${runs}/controlnet/weights.safetensors
  - ${runs}/lifting/weights.safetensors
steps: 1500
learning_rate: 1.5e-3
rate_factors: {discriminative: 0.3, keypoints: 0.3, regressor: 0.15, generative.controlnet: 0.5, generative.prompt: 0.5}
decay_share: 0.7
seed: 2
