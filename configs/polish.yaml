# With the 2D side frozen, the 3D side settles on the errors that it really makes.
extends: full.yaml
output: ${runs}/polish
start_from: ["${runs}/full/weights.safetensors"]
steps: 560
batch: 16
lifting_batch: 1024
rate_factors: {discriminative: 0, keypoints: 0, regressor: 0.4, dcfl: 0.2, camf: 0.2, head: 0.2, generative.controlnet: 0, generative.prompt: 0}
seed: 4
