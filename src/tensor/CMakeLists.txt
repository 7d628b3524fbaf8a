stapes_library(tensor SOURCES block.c exchange.c fills.c graph.c parameters.c sequences.c tape.c
               USES stapes_comm)
