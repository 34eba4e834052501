# DINOv2 alone.
extends: dcfl.yaml
output: ${runs}/ablations/dinov2
network: {fusion: concat, branches: [discriminative]}
