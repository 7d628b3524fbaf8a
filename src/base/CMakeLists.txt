stapes_library(base
  SOURCES arena.c cgroup.c clock.c counted.c dtype.c error.c files.c log.c machine.c memory.c
          path.c random.c string_map.c strings.c utf8.c
  USES m Threads::Threads
  PACKAGES libutf8proc)
