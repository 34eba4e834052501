# Both branches, concatenated.
extends: dcfl.yaml
output: ${runs}/ablations/concat
network: {fusion: concat}
