# The denoiser alone. DINOv2 still supplies the keypoints that prompt it.
extends: dcfl.yaml
output: ${runs}/ablations/diffusion
network: {fusion: concat, branches: [generative]}
