# The back view has no predicted normal map.
extends: geometry.yaml
output: ${runs}/avatar/ablations/geometry_no_back_normals
avatar: {back_normals: false}
