stapes_family(
  conformer.c context.c decode.c encoder.c family.c features.c heads.c jasper.c long_audio.c
  published.c stream.c text.c tokenizer.c training.c)
