# More training for the shipped weights. Give each run a new seed, or it repeats the last one's samples.
extends: full.yaml
output: ${runs}/continue
start_from: [shipped]
steps: 1300
warmup: 40
rate_factors: {discriminative: 0.06, keypoints: 0.2}
data: {sources: {coco: {weight: 0.4}, lspet: {weight: 0.2}, synthetic: {weight: 0.4}}}
seed: 5
