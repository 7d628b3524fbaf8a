if(NOT STAPES_KERNELS_ONLY)
  set(unicode utf8.c PACKAGES libutf8proc)
endif()
stapes_library(base
  SOURCES arena.c cgroup.c clock.c counted.c dtype.c environment.c error.c files.c log.c machine.c
          memory.c path.c random.c string_map.c strings.c thread.c ${unicode}
  USES m Threads::Threads)
