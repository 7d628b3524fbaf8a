# A small Fun-ASR-Nano from scratch, which learns a few clips by heart. It shows that a corpus and a
# machine work; a model this small does not learn to hear new speech.
#
#   stapes train --config recipes/small-nano/overfit.yaml --train 20.json --val 20.json --exp run
base: model.yaml
augment: off
batch-size: 5
lr: 3.0e-3
epochs: 150
val-interval: 200
max-tokens: 200
monitor: cer
log-interval: 20
