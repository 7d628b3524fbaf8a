# A small SenseVoice from scratch on CMU's AN4; docs/benchmarks.md has the result.
#
#   stapes train --config recipes/an4/sensevoice.yaml --train train.json --val dev.json --exp run
base: sensevoice-model.yaml
tokenizer: bpe:128
language: en
bd: 40
buckets: 4
lr: 4.0e-3
betas: 0.9,0.98
weight-decay: 0.1
warmup-ratio: 0.05
epochs: 150
val-interval: 720
log-interval: 10
