stapes_library(train
  SOURCES checkpoint.c describe.c diagnose.c dropped.c feed.c forecast.c heaviest.c memory.c
          metrics.c moments.c optimizer.c parcel.c passes.c profiler.c ranking.c regimen.c
          rehearsal.c reporter.c resume.c review.c run_folder.c schedule.c setup.c splits.c state.c
          state_json.c step.c symptoms.c train.c transcripts.c validate.c
  USES stapes_report)
