extends: data.yaml
stage: autoencoder
steps: 700
batch: 8
learning_rate: 4e-3
checkpoint_every: 350
