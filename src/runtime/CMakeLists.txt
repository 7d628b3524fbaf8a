stapes_library(runtime
  SOURCES device.c results.c runtime.c
  USES stapes_backends stapes_eval)
