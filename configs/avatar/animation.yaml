extends: data.yaml
stage: animation
steps: 300
batch: 8
learning_rate: 2e-3
