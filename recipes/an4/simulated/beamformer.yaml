# small.yaml behind a beamformer, whose masks are learned through the recognition loss. With
# --use-beamformer false it is the same recogniser on one microphone.
use-frontend: true
btype: blstmp
blayers: 1
bunits: 64
bprojs: 64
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
mtlalpha: 0.5

opt: adam
patience: 0
num-save-attention: 0
num-save-ctc: 0
batch-size: 16
epochs: 5
