# Short texturing on the short geometry. The other texture rows change one thing each.
extends: ../texture.yaml
output: ${runs}/avatar/ablations/texture
start_from:
  - ${runs}/avatar/ablations/geometry/weights.safetensors
  - ${runs}/avatar/animation/weights.safetensors
steps: 300
batch: 8
checkpoint_every: 300
sat: {augment_every: 2}
