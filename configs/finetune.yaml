# What the fine-tuning configs share. They need the data set alone: no motion clips, caches or body files.
stage: full
start_from: [shipped]
steps: 2000
learning_rate: 5e-4
rate_factors: {discriminative: 0.25, keypoints: 0.6, regressor: 0.4, generative.controlnet: 0.5, generative.prompt: 0.5}
decay_share: 0.8
lifting_batch: 0
prior_weight: 0.3
data: {workers: 2}
