# What the avatar's stages share. Build its cache with: dgsynergy prepare scans configs/avatar/data.yaml data.root=DATA
stage: prepare
output: ${runs}/avatar/${stage}
data:
  poses: ["${data.cache}/motion_train.safetensors", "${data.cache}/fitted.safetensors"]
  backgrounds: backgrounds
  held_out_backgrounds: 180
  synthetic_scans: 4000
  workers: 1
sat: {augment_every: 4}
batch: 16
learning_rate: 3e-3
decay_share: 0.7
checkpoint_every: 250
