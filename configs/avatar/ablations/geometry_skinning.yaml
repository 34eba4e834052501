# Plain skinning takes the place of the animation network.
extends: geometry.yaml
output: ${runs}/avatar/ablations/geometry_skinning
sat: {augmentation: skinning}
