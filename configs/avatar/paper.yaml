# LGM's `big` on real scans, for GPUs. Run it with stage=animation, priors, supervisor, geometry and texture in turn,
# each with the weights of those before it in `start_from`.
stage: animation
output: ${runs}/avatar_paper/${stage}
avatar:
  patch: 1
  down: [64, 128, 256, 512, 1024, 1024]
  up: [1024, 1024, 512, 256, 128]
  layers: 2
  attended: 3
  groups: 32
  features: 14
  guides: false
  head_width: 256
  prior_widths: [64, 128, 256, 512, 512]
  atlas: 320
sat: {views: 8, perceptual: lpips}
data:
  scans: {thuman2: THuman2.0, xhumans: X-Humans}
  workers: 4
steps: 30000
batch: 4
optimizer: adamw
learning_rate: 1e-4
warmup: 500
checkpoint_every: 1000
