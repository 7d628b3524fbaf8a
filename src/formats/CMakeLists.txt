stapes_library(formats
  SOURCES checksum.c cmvn_file.c confined.c dcp_read.c download.c extent.c feature_files.c hdf5.c
          http.c hub.c hub_cache.c hub_settings.c json.c kaldi_archive.c kaldi_list.c kaldi_matrix.c
          matrix.c mindspeed.c mvn_file.c nemo_config.c nemo_read.c nemo_write.c npy.c
          omegaconf_pickle.c omegaconf_resolve.c pickle.c png_file.c protobuf.c safetensors.c
          tar_read.c tar_write.c tensor_entry.c tensor_file.c tensorboard.c torch_read.c
          torch_write.c yaml_read.c yaml_scalar.c yaml_write.c zip_read.c zip_write.c
  USES stapes_base Threads::Threads ${CMAKE_DL_LIBS}
  PACKAGES json-c libcurl libpng yaml-0.1 zlib)
