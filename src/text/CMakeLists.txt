stapes_library(text
  SOURCES alphabet.c bpe.c bpe_load.c bpe_save.c bpe_watch.c breaks.c edit_distance.c english.c
          english_numbers.c error_rate.c languages.c normalizer.c pattern.c piece_model.c rewrites.c
          segmenter.cc subtitles.c unicode.c vocabulary.c vocabulary_extend.c vocabulary_train.c
          word_cache.c
  USES stapes_base stapes_formats
  PACKAGES libpcre2-8 libutf8proc sentencepiece)
