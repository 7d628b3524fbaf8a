stapes_library(eval
  SOURCES comparison.c evaluate.c matching.c
  USES stapes_models)
