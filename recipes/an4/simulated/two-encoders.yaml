# small.yaml with an encoder, an attention and a CTC head for each of two noisy streams.
model-module: espnet.nets.pytorch_backend.e2e_asr_mulenc:E2E
num-encs: 2
han-type: add
han-dim: 96

etype: [blstmp, blstmp]
elayers: [3, 3]
eunits: [160, 160]
eprojs: 160
subsample: ["1_2_2_1", "1_2_2_1"]

atype: [location, location]
adim: [96, 96]
aconv-chans: [8, 8]
aconv-filts: [15, 15]
dlayers: 1
dunits: 128
mtlalpha: 0.5

opt: adam
patience: 0
num-save-attention: 0
num-save-ctc: 0
batch-size: 16
epochs: 5
