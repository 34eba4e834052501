# It starts from the supervisor, but its features are not held to it.
extends: geometry.yaml
output: ${runs}/avatar/ablations/geometry_no_regularisation
sat: {supervisor_weight: 0}
