# The most accurate model from scratch on CMU's AN4; docs/benchmarks.md has the result.
#
#   stapes train --config recipes/an4/best.yaml --train train.json --val dev.json --exp run
base: best-model.yaml
tokenizer: bpe:192 # enough for each common word to be one piece
bd: 40
buckets: 4
lr: 3.0e-3
weight-decay: 0.15
warmup-ratio: 0.02
epochs: 450
val-interval: 1440
log-interval: 20
