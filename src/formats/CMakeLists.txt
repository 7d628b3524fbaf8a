stapes_library(formats
  SOURCES checksum.c confined.c download.c extent.c http.c hub.c hub_cache.c hub_settings.c json.c
          nemo_config.c nemo_read.c nemo_write.c omegaconf_pickle.c omegaconf_resolve.c pickle.c
          safetensors.c tar_read.c tar_write.c tensor_entry.c tensor_file.c tensorboard.c
          torch_read.c torch_write.c yaml_read.c yaml_scalar.c yaml_write.c zip_read.c zip_write.c
          cmvn_file.c feature_files.c hdf5.c kaldi_archive.c kaldi_list.c kaldi_matrix.c
          matrix.c mvn_file.c npy.c png_file.c dcp_read.c mindspeed.c
  USES stapes_base Threads::Threads ${CMAKE_DL_LIBS}
  PACKAGES json-c libcurl libpng yaml-0.1 zlib)
