# The whole method in a short run. The other rows change one thing each.
extends: ../geometry.yaml
output: ${runs}/avatar/ablations/geometry
steps: 300
batch: 8
checkpoint_every: 300
sat: {augment_every: 2}
