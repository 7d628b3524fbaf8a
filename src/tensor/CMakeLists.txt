stapes_library(tensor SOURCES block.c exchange.c graph.c parameters.c sequences.c tape.c
               USES stapes_comm)
