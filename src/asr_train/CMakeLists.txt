stapes_library(asr_train
  SOURCES mapping.c resume.c
          best.c canvas.c chart.c gallery.c journal.c lettering.c output.c snapshot.c
  USES stapes_train)
