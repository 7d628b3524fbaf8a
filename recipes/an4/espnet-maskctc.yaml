# A small Conformer for CMU's AN4, trained as ESPnet's Mask-CTC; docs/benchmarks.md has the result.
# These epochs teach the encoder. The decoder learns in the second run.
#
#   stapes asr_train --config recipes/an4/espnet-maskctc.yaml \
#     --preprocess-conf recipes/an4/espnet-maskctc-preprocess.yaml \
#     --train-json train.json --valid-json dev.json --outdir start
#   stapes train --config recipes/an4/maskctc-tune.yaml --base start/model.loss.best \
#     --train train.json --val dev.json --exp run
#   stapes eval --model run --data test.json --maskctc-probability-threshold 0.5
model-module: espnet.nets.pytorch_backend.e2e_asr_maskctc:E2E
mtlalpha: 0.3
lsm-weight: 0.1
transformer-length-normalized-loss: false
dropout-rate: 0.0
stochastic-depth-rate: 0.2

adim: 64
aheads: 4
maskctc-use-conformer-encoder: true
transformer-encoder-pos-enc-layer-type: rel_pos
transformer-encoder-selfattn-layer-type: rel_selfattn
use-cnn-module: true
cnn-module-kernel: 15
elayers: 4
eunits: 256
dlayers: 2
dunits: 256

batch-size: 8
opt: noam
transformer-lr: 0.7
transformer-warmup-steps: 400
epochs: 19
patience: 0
num-save-attention: 0
num-save-ctc: 0
