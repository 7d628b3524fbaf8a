# A small Fun-ASR-Nano, in the form of FunASR's config.yaml. The folder llm has the language model's
# sizes and a tokenizer of bytes, which writes any language.
model: FunASRNano

frontend: WavFrontend
frontend_conf:
  fs: 16000
  n_mels: 40
  lfr_m: 7
  lfr_n: 6

audio_encoder: SenseVoiceEncoderSmall
audio_encoder_conf:
  output_size: 64
  attention_heads: 2
  linear_units: 128
  num_blocks: 2
  dropout_rate: 0.0
  freeze: false

audio_adaptor: Transformer
audio_adaptor_conf:
  downsample_rate: 1
  use_low_frame_rate: true
  ffn_dim: 128
  n_layer: 1
  attention_heads: 2
  freeze: false

llm_conf:
  init_param_path: llm
  freeze: false

tokenizer: HuggingfaceTokenizer
tokenizer_conf:
  init_param_path: ${llm_conf.init_param_path}
