# LGM's `big` on THuman2.0, for GPUs. After paper_animation.yaml, run it with stage=priors, supervisor, geometry and
# texture in turn, each with the weights of all those before it in `start_from`.
stage: priors
output: ${runs}/avatar_paper/${stage}
start_from: ["${runs}/avatar_paper/animation/weights.safetensors"]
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
  scans: {thuman2: THuman2.0}
  cache: ${data.root}/cache/thuman2
  backgrounds: backgrounds
  workers: 4
steps: 30000
batch: 4
optimizer: adamw
learning_rate: 1e-4
warmup: 500
checkpoint_every: 1000
