stapes_library(nn
  SOURCES beam_cache.c conformer.c declare.c jasper.c pictures.c positions.c qwen.c recurrent.c
          recurrent_encoder.c rnn_attention.c rnn_decoder.c sanm.c
          sublayers.c subsampling.c transducer.c
          transformer.c
  USES stapes_ops)
