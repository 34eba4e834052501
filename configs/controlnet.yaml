extends: data.yaml
stage: controlnet
start_from: ["${runs}/denoiser/weights.safetensors"]
steps: 300
batch: 24
learning_rate: 2e-3
rate_factors: {generative.prompt: 0.2}
checkpoint_every: 150
