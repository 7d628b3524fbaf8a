stapes_library(asr_train
  SOURCES mapping.c resume.c
          aside.c best.c canvas.c chart.c gallery.c journal.c lettering.c output.c snapshot.c
          snapshot_file.c
  USES stapes_train)
