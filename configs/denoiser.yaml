extends: data.yaml
stage: denoiser
start_from: ["${runs}/autoencoder/weights.safetensors"]
steps: 600
batch: 24
learning_rate: 4e-3
checkpoint_every: 300
