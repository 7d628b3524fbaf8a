stapes_library(audio
  SOURCES audio.c audio_file.c augment.c child.c containers.c dither.c ffmpeg.c ffmpeg_decoder.c
          front_end.c kinds.c log_mel.c mel_filters.c mixer.c mp3_decoder.c resampler.c scan.c
          sndfile_decoder.c quiet.c stft.c window.c
          features.c filter_banks.c preprocess.c steps/masks.c steps/normalise.c steps/perturb.c
          steps/spectra.c steps/step.c
  USES stapes_formats Threads::Threads
  PACKAGES kissfft-float libmpg123 ogg sndfile soxr)
# The loops over samples and bins are plain C, which GCC vectorises only at this level.
target_compile_options(stapes_audio PRIVATE $<$<CONFIG:Release>:-O3>)
