stapes_library(search
  SOURCES beam.c beam_offer.c ctc_align.c ctc_prefix.c frames.c greedy.c nbest.c transducer_beam.c
  USES stapes_base)
