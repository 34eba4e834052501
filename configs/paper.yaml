# The paper's scale, for GPUs. data.root holds bedlam/, coco/, 3dpw/ and the body; a source of weight 0 is not read.
stage: full
output: ${runs}/paper
network:
  view: [518, 518]
  whole_image: true
  people: 10
  backbone: facebook/dinov2-base  # for large, also set taps to [16, 24] and frozen_blocks to 24
  taps: [8, 12]
  frozen_blocks: 12
  patch_share: 1
  keypoint_blocks: 0
  diffusion: stable-diffusion-v1-5/stable-diffusion-v1-5
  latent_grid: [64, 64]
  prompt_width: 768
  width: 384
  atoms: 64
  fusion_levels: 3
  query_blocks: 4
  regressor_width: 1024
steps: 100000
batch: 16
optimizer: adamw
learning_rate: 1e-4
rate_factors: {generative.controlnet: 0.1}
warmup: 1000
checkpoint_every: 1000
gradient_checkpointing: true
lifting_batch: 0
data:
  workers: 8
  body: ${data.root}/SMPLX_NEUTRAL.npz  # the model of BEDLAM's betas
  sources:
    bedlam: {format: bedlam, labels: bedlam/training_labels/all_npz_12_training, images: bedlam/training_images, weight: 0.6}
    coco: {format: coco, labels: coco/annotations/person_keypoints_train2017.json, images: coco/train2017, weight: 0.3}
    3dpw: {format: 3dpw, images: 3dpw, split: train, weight: 0.1}
