# The whole method. Every row trains its fusion and head afresh on 102,400 views, over the shipped 2D side.
extends: ../full.yaml
output: ${runs}/ablations/dcfl
start_from: [shipped]
fresh: [dcfl, camf, head]
rate_factors: {discriminative: 0, keypoints: 0}
steps: 3200
