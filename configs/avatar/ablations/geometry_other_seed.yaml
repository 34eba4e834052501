# Another seed, for the spread between runs.
extends: geometry.yaml
output: ${runs}/avatar/ablations/geometry_other_seed
seed: 3
