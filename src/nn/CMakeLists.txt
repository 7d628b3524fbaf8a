stapes_library(nn
  SOURCES conformer.c declare.c jasper.c pictures.c recurrent.c recurrent_encoder.c
          sublayers.c subsampling.c transducer.c transformer.c
  USES stapes_ops)
