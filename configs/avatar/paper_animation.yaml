# The `paper` preset's first stage. X-Humans has many poses of each person.
extends: paper.yaml
stage: animation
start_from: []
data:
  scans: {thuman2: "", xhumans: X-Humans}
  cache: ${data.root}/cache/xhumans
