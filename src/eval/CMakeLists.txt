stapes_library(eval
  SOURCES comparison.c evaluate.c
  USES stapes_models)
