# A small SenseVoiceSmall, in the form of FunASR's config.yaml.
model: SenseVoiceSmall
model_conf:
  length_normalized_loss: true

tokenizer: SentencepiecesTokenizer
tokenizer_conf:
  bpemodel: null

frontend: WavFrontend
frontend_conf:
  fs: 16000
  n_mels: 40
  lfr_m: 7
  lfr_n: 6
  dither: 0.0

specaug: SpecAugLFR
specaug_conf:
  apply_time_warp: false
  lfr_rate: 6
  num_freq_mask: 2
  freq_mask_width_range: [0, 10]
  num_time_mask: 3
  time_mask_width_range: [0, 3]

encoder: SenseVoiceEncoderSmall
encoder_conf:
  output_size: 128
  attention_heads: 2
  linear_units: 256
  num_blocks: 6
  tp_blocks: 0
  kernel_size: 7
  dropout_rate: 0.1
  attention_dropout_rate: 0.1
