extends: data.yaml
stage: geometry
start_from:
  - ${runs}/avatar/priors/weights.safetensors
  - ${runs}/avatar/supervisor/weights.safetensors
  - ${runs}/avatar/animation/weights.safetensors
steps: 936
learning_rate: 2e-3
seed: 1
