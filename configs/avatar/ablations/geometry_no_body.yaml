# No recovered body: the mean body at rest gives the side maps and the anchors.
extends: geometry.yaml
output: ${runs}/avatar/ablations/geometry_no_body
avatar: {body: rest}
