# Citrinet-1024 on a new language, from a tarred corpus.
#
#   stapes train --config recipes/citrinet.yaml --tokenizer bpe:1024 \
#       --train 'tar/audio_{0..127}.tar' --val dev.json --val test.json --exp runs --name citrinet
base: stt_en_citrinet_1024

# AdamW with the betas that Citrinet's paper gives NovoGrad. --opt novograd is the paper's own.
opt: adamw
lr: 0.01
betas: [0.8, 0.25]
weight-decay: 0.001
clip: 0
sched: cosine
warmup-ratio: 0.05
min-lr: 1.0e-5
sched-steps: 50000
epochs: 500

# The rate was meant for 8 devices, and so for 1,024 clips a step (--devices 8, or --accum 64 on one).
batch-size: 16
accum: 8
trim-silence: on
augment: on
speed-perturb: off
workers: 32

val-interval: epoch
log-interval: 100
monitor: wer
normalizer: none
keep-best: 50
