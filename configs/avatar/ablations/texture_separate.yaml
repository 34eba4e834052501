# Texturing trains on the scans' true normal maps.
extends: texture.yaml
output: ${runs}/avatar/ablations/texture_separate
sat: {cascade: false}
