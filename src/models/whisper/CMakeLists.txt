stapes_family(
  config.c decode.c family.c ggml.c hugging_face.c network.c packing.c policy.c prompt.c search.c
  segments.c stock.c training.c transcribe.c)
