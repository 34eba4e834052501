extends: data.yaml
stage: supervisor
steps: 1075
sat: {augmentation: none}
