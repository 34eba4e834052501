# Full-size views, with synthetic people to teach hidden joints and depth.
extends: data.yaml
stage: keypoints
start_from: ["${runs}/keypoints_coarse/weights.safetensors"]
steps: 450
learning_rate: 1e-3
rate_factors: {discriminative: 0.25}
decay_share: 0.1
seed: 1
