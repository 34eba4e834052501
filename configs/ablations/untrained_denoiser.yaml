# The whole method around a frozen U-Net with random weights.
extends: dcfl.yaml
output: ${runs}/ablations/untrained_denoiser
fresh: [dcfl, camf, head, generative.denoiser, generative.controlnet, generative.prompt]
