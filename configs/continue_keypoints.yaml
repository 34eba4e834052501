# More training for the shipped 2D head and adapters, at half the cost a view. Follow it with continue.yaml.
extends: keypoints.yaml
output: ${runs}/continue_keypoints
start_from: [shipped]
steps: 4600
learning_rate: 8e-4
rate_factors: {discriminative: 0.28}
warmup: 60
decay_share: 0.4
seed: 7
data: {sources: {coco: {weight: 0.43}, lspet: {weight: 0.25}, synthetic: {weight: 0.32}}}
