# small.yaml behind a beamformer that parts two voices.
num-spkrs: 2
use-frontend: true
btype: blstmp
blayers: 2
bunits: 64
bprojs: 64
bnmask: 3
ref-channel: 0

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
mtlalpha: 0.9 # CTC is divided by the batch size twice, so this weighs the heads about evenly

opt: adam
patience: 0
num-save-attention: 0
num-save-ctc: 0
batch-size: 8
epochs: 2
