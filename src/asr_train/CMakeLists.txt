stapes_library(asr_train
  SOURCES mapping.c resume.c
          output.c snapshot.c
  USES stapes_train)
