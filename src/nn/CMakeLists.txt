stapes_library(nn
  SOURCES conformer.c declare.c jasper.c pictures.c recurrent.c recurrent_encoder.c
          rnn_attention.c rnn_decoder.c
          sublayers.c subsampling.c transducer.c transformer.c
  USES stapes_ops)
