# libcsv has no pkg-config file.
find_library(CSV_LIBRARY csv REQUIRED)

set(readers audio_names.c columns.c cues.c delimited.c espnet.c excerpt.c folder.c funasr.c kaldi.c
            layout.c lhotse.c lines.c list.c ljspeech.c manifest.c markup.c name_ranges.c pipeline.c
            plain_object.c programs.c records.c roster.c row.c shards.c side_files.c tarred.c
            tarred_folder.c transcript.c)
list(TRANSFORM readers PREPEND readers/)

stapes_library(data
  SOURCES ${readers}
          batchset.c corpus.c data_json.c dataset.c dictionary.c hints.c loader.c members.c
          packing.c plan.c stored.c verdict.c
  USES stapes_audio stapes_formats stapes_text ${CSV_LIBRARY}
  PACKAGES libutf8proc zlib)
