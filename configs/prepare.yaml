# The caches: dgsynergy prepare all configs/prepare.yaml data.root=FOLDER
extends: data.yaml
stage: prepare
start_from: [shipped]  # its regressor fits bodies to the real photos' labels
