# It starts from random weights, and has no supervisor.
extends: geometry.yaml
output: ${runs}/avatar/ablations/geometry_no_supervisor
fresh: [geometry]
sat: {supervisor_weight: 0}
