# The regressor carries on, with the poses fitted to real photos beside the clips.
extends: data.yaml
stage: lifting
start_from: ["${runs}/lifting_clips/weights.safetensors"]
steps: 2400
batch: 768
learning_rate: 2e-3
decay_share: 0.8
checkpoint_every: 400
seed: 1
