# A small BLSTM. Trained on clean AN4, it starts the other recipes here; docs/benchmarks.md has
# their commands and results.
etype: blstmp
elayers: 3
eunits: 160
eprojs: 160
subsample: "1_2_2_1"

atype: location
adim: 96
aconv-chans: 8
aconv-filts: 15
dlayers: 1
dunits: 128
mtlalpha: 0.5

opt: adam
patience: 0
num-save-attention: 0
num-save-ctc: 0
batch-size: 8
epochs: 12
