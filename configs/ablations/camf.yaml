# Both branches and CAMF, without DCFL.
extends: dcfl.yaml
output: ${runs}/ablations/camf
network: {fusion: camf}
