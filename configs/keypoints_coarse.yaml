# Small views of real photos: the 2D head learns the rough layout of a body at half the cost.
extends: data.yaml
stage: keypoints
output: ${runs}/keypoints_coarse
network: {view: [168, 126], patch_share: 1}
data: {sources: {synthetic: {weight: 0}}}
steps: 1200
learning_rate: 2e-3
rate_factors: {discriminative: 0.4}
decay_share: 0.1
