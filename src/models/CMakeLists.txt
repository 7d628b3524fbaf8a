stapes_library(models
  SOURCES captions.c changes.c coverage.c example.c export.c frames.c locate.c lora.c model.c
          new_vocabulary.c pieces.c search_options.c section.c statistics.c transcript.c
          transducer_greedy.c weights.c window.c words.c
          espnet/augmentation.c espnet/decode.c espnet/family.c espnet/features.c espnet/front_end.c
          espnet/front_end_features.c espnet/front_end_masks.c espnet/hearing.c espnet/hybrid.c
          espnet/hybrid_decode.c espnet/inputs.c espnet/language_model.c espnet/light_convolution.c
          espnet/losses.c espnet/mask_ctc.c espnet/mask_ctc_decode.c espnet/mixture.c
          espnet/mixture_encoder.c espnet/multi_encoder.c espnet/refit.c espnet/rnn_attention.c
          espnet/rnn_decoder.c espnet/rnn_encoder.c espnet/scorer.c espnet/search.c espnet/shapes.c
          espnet/start.c espnet/steps.c espnet/sublayers.c espnet/text.c espnet/training.c
          espnet/transducer.c espnet/transducer_decode.c espnet/transducer_encoder.c
          espnet/transducer_losses.c espnet/transformer_decoder.c espnet/transformer_encoder.c
          espnet/voices.c
          funasr/defaults.c funasr/encoder.c funasr/features.c funasr/folder.c funasr/llm.c
          funasr/nano.c funasr/nano_adaptor.c funasr/nano_chat.c funasr/nano_decode.c
          funasr/nano_freeze.c funasr/nano_training.c funasr/published.c funasr/sensevoice.c
          funasr/sensevoice_network.c funasr/sensevoice_rows.c funasr/sensevoice_text.c
          nemo/conformer.c nemo/context.c nemo/decode.c nemo/encoder.c nemo/family.c nemo/features.c
          nemo/heads.c nemo/jasper.c nemo/long_audio.c nemo/published.c nemo/stream.c nemo/text.c
          nemo/tokenizer.c nemo/training.c
          whisper/config.c whisper/decode.c whisper/family.c whisper/ggml.c whisper/hugging_face.c
          whisper/network.c whisper/packing.c whisper/policy.c whisper/prompt.c whisper/search.c
          whisper/segments.c whisper/stock.c whisper/training.c whisper/transcribe.c
  USES stapes_audio stapes_data stapes_nn stapes_search stapes_settings stapes_text
  PACKAGES zlib)
