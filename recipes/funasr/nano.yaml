# Fine-tunes Fun-ASR-Nano's language model with the settings of MindSpeed-MM's example, and
# validates, which that example never does.
#
#   stapes train --config recipes/funasr/nano.yaml --train train.jsonl --val dev.jsonl --exp run
base: FunAudioLLM/Fun-ASR-Nano-2512
freeze: [audio_encoder, audio_adaptor]
# As the example does. FunASR's inference lacks this header, so turn it off to decode there with the
# prompt of training.
context-header: on
augment: off
seed: 0

# The example counts in frames of 10 ms: 6,000 to a batch, and 10 to 3,500 in a row.
# It runs on 8 devices (--devices 8, or --accum 8 on one).
bd: 60
max-batch-size: 10
mindur: 0.1
maxdur: 35
workers: 8

opt: adamw
lr: 2.0e-6
betas: [0.9, 0.999]
weight-decay: 0
clip: 1
sched: warmuplr
warmup: 10
max-steps: 5000

# The example names an interval of 2,000 steps, and saves only at the end.
val-interval: 500
monitor: mer
