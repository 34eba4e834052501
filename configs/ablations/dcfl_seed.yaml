# The whole method with another seed, for the spread between runs.
extends: dcfl.yaml
output: ${runs}/ablations/dcfl_seed
seed: 3
