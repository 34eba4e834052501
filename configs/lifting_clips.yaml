# The regressor learns from motion clips alone. `dgsynergy prepare fits` then uses it on the real photos.
extends: data.yaml
stage: lifting
output: ${runs}/lifting_clips
data: {poses: ["${data.cache}/motion_train.safetensors"]}
steps: 1000
batch: 768
learning_rate: 3e-3
checkpoint_every: 250
