# The mask network hears plain magnitudes, and at the scale of 16-bit sound those would saturate it.
# The mean goes in a step of its own, because ESPnet would square the samples as 16-bit integers.
process:
  - {type: utterance_cmvn}
  - {type: utterance_cmvn, norm_vars: true}
  - {type: stft, n_fft: 400, n_shift: 160}
