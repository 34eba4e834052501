extends: data.yaml
stage: texture
start_from:
  - ${runs}/avatar/geometry/weights.safetensors
  - ${runs}/avatar/animation/weights.safetensors
steps: 691
seed: 2
