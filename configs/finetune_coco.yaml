# data.root holds COCO as it is downloaded, or your own train.json and its pictures.
extends: finetune.yaml
output: ${runs}/finetune_coco
rate_factors: {regressor: 0}  # 2D labels cannot teach it depth
data:
  sources:
    coco:
      format: coco
      labels: annotations/person_keypoints_train2017.json|train.json|*.json
      images: train2017|images/train2017|train|images|.
