stapes_library(audio
  SOURCES audio.c audio_file.c augment.c child.c containers.c dither.c encode.c features.c ffmpeg.c
          ffmpeg_decoder.c filter_banks.c front_end.c kinds.c log_mel.c mel_filters.c mixer.c
          mp3_decoder.c preprocess.c quiet.c resampler.c scan.c sndfile_decoder.c sndfile_open.c
          sound_decoder.c stft.c window.c
          steps/channels.c steps/masks.c steps/normalise.c steps/perturb.c steps/spectra.c
          steps/step.c steps/wpe.c
  USES stapes_formats Threads::Threads
  PACKAGES kissfft-float libmpg123 ogg sndfile soxr)
# The loops over samples and bins are plain C, which GCC vectorises only at this level.
target_compile_options(stapes_audio PRIVATE $<$<CONFIG:Release>:-O3>)
