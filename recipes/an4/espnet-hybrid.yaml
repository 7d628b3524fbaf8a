# ESPnet's BLSTM for CMU's AN4, trained by CTC and attention in equal shares; docs/benchmarks.md has
# the result.
#
#   stapes asr_train --config recipes/an4/espnet-hybrid.yaml \
#     --train-json train.json --valid-json dev.json --outdir run
#   stapes eval --model run/model.acc.best --data test.json --beam-size 20 --decode-ctc-weight 0.5
mtlalpha: 0.5

etype: blstmp
elayers: 4
eunits: 320
eprojs: 320
subsample: "1_2_2_1_1"

atype: location
adim: 320
aconv-chans: 10
aconv-filts: 100
dlayers: 1
dunits: 300

batch-size: 30
opt: adadelta
epochs: 20
patience: 3
