# data.root holds sequenceFiles and imageFiles.
extends: finetune.yaml
output: ${runs}/finetune_3dpw
prior_weight: 0.1
data:
  sources:
    3dpw: {format: 3dpw, split: train}
