# A Conformer with CTC for under an hour of speech. Each layer attends to a third of a second on
# either side, so that it cannot tell a word from the rest of its transcript. The clips are too
# short for each band's own mean, so all bands are normalised together.
model:
  sample_rate: 16000
  tokenizer:
    dir: ???
    type: bpe

  preprocessor:
    _target_: nemo.collections.asr.modules.AudioToMelSpectrogramPreprocessor
    sample_rate: ${model.sample_rate}
    window_size: 0.025
    window_stride: 0.01
    n_fft: 512
    features: 40
    normalize: all_features
    dither: 0.0

  spec_augment:
    _target_: nemo.collections.asr.modules.SpectrogramAugmentation
    freq_masks: 2
    freq_width: 12
    time_masks: 9
    time_width: 0.04

  encoder:
    _target_: nemo.collections.asr.modules.ConformerEncoder
    feat_in: ${model.preprocessor.features}
    n_layers: 4
    d_model: 96
    n_heads: 2
    ff_expansion_factor: 2
    subsampling: striding
    subsampling_factor: 8
    subsampling_conv_channels: 32
    conv_kernel_size: 5
    conv_norm_type: batch_norm
    att_context_size: [4, 4]
    xscaling: false
    dropout: 0.15
    dropout_pre_encoder: 0.1
    dropout_emb: 0.0
    dropout_att: 0.1

  decoder:
    _target_: nemo.collections.asr.modules.ConvASRDecoder
    feat_in: ${model.encoder.d_model}
