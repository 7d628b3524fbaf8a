stapes_library(nn
  SOURCES beam_cache.c conformer.c declare.c jasper.c light_convolution.c microphones.c pictures.c
          positions.c predictor.c qwen.c recurrent.c recurrent_encoder.c rnn_attention.c
          rnn_decoder.c sanm.c sublayers.c subsampling.c transducer.c transformer.c
  USES stapes_ops)
