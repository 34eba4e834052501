# data.root holds the pictures and either layout of labels. OCHuman has no training split, so this tunes on val.
extends: finetune.yaml
output: ${runs}/finetune_ochuman
steps: 600
rate_factors: {regressor: 0}  # 2D labels cannot teach it depth
data:
  sources:
    ochuman:
      format: ochuman
      labels: ochuman_coco_format_val_range_0.00_1.00.json|ochuman.json|*.json
      images: images|.
      split: val
