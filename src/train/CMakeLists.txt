stapes_library(train
  SOURCES checkpoint.c dropped.c feed.c forecast.c heaviest.c memory.c metrics.c moments.c
          optimizer.c passes.c profiler.c regimen.c resume.c review.c run_folder.c schedule.c setup.c
          splits.c state.c step.c train.c validate.c
  USES stapes_report)
