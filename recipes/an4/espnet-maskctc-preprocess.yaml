# With 40 bands in place of 80, the input layer costs half as much.
process:
  - {type: fbank, fs: 16000, n_mels: 40, n_fft: 512, win_length: 400, n_shift: 160}
  - {type: utterance_cmvn, norm_vars: true}
  - {type: freq_mask, F: 10, n_mask: 2, replace_with_zero: true}
  - {type: time_mask, T: 20, n_mask: 2, replace_with_zero: true}
