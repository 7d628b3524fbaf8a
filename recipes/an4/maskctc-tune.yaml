# The second run of espnet-maskctc.yaml. ESPnet's token embeddings start about ten times as large as
# the positions that are added to them, and one mask differs from another only by its position.
# AdamW's decay, which asr_train lacks, shrinks them.
lr: 5.0e-3
weight-decay: 0.3
warmup-ratio: 0.01
batch-size: 8
epochs: 80
speed-perturb: off
monitor: loss
val-interval: 530
log-interval: 53
