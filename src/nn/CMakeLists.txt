stapes_library(nn
  SOURCES attention.c beam_cache.c conformer.c declare.c feed_forward.c jasper.c light_convolution.c
          microphones.c pictures.c positions.c predictor.c qwen.c recurrent_encoder.c residual.c
          rnn_attention.c rnn_decoder.c sanm.c subsampling.c transducer.c transformer.c
  USES stapes_ops)
