stapes_library(nn
  SOURCES conformer.c declare.c jasper.c pictures.c sublayers.c subsampling.c transducer.c transformer.c
  USES stapes_ops)
