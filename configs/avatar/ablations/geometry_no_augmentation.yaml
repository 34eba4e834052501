# Every scan keeps its own pose.
extends: geometry.yaml
output: ${runs}/avatar/ablations/geometry_no_augmentation
sat: {augmentation: none}
