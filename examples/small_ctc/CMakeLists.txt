stapes_family(small_ctc.c)
