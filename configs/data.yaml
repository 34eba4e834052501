# The mix of pictures that every stage reads. docs/training.md describes the folders.
data:
  poses: ["${data.cache}/motion_train.safetensors", "${data.cache}/fitted.safetensors"]
  backgrounds: backgrounds
  held_out_backgrounds: 180
  sources:
    coco: {format: coco, labels: coco/train.json, images: coco/train, weight: 0.5}
    lspet: {format: coco, labels: lspet/train.json, images: lspet/train, weight: 0.2, zoom: 3}
    synthetic: {format: synthetic, images: train, weight: 0.3}
