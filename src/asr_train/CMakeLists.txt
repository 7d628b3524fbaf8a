stapes_library(asr_train
  SOURCES aside.c best.c canvas.c chart.c epochs.c figures.c gallery.c journal.c lettering.c
          mapping.c output.c resume.c snapshot.c snapshot_file.c
  USES stapes_train)
