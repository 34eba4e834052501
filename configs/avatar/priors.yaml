extends: data.yaml
stage: priors
steps: 2069
batch: 32
learning_rate: 4e-3
sat: {augmentation: skinning}
