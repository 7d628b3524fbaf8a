stapes_library(device SOURCES device.c pool.c profile.c USES stapes_base)
