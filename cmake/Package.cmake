# The Debian package, which scripts/package builds. packaging/debian/stage.cmake has the rest.

set(CPACK_GENERATOR DEB)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_STRIP_FILES ON)
# Without a component, CPack would overwrite the list of what `sudo cmake --install` has installed.
set(CPACK_INSTALL_CMAKE_PROJECTS ${PROJECT_BINARY_DIR} stapes Unspecified /)
set(CPACK_PRE_BUILD_SCRIPTS ${PROJECT_SOURCE_DIR}/packaging/debian/stage.cmake)
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "trainer and fine-tuner of speech recognisers")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "\
Stapes takes a Whisper, NeMo, ESPnet or FunASR model and a list of clips with
their transcripts, and hands back a better model that the same toolkit loads.
It also checks corpora, measures error rates and transcribes recordings.

This package has the program, the C library with its header, the recipes and
the manual. Several ranks need MPI, some kinds of audio need ffmpeg, and
features in HDF5 files need that library.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_COMPRESSION_TYPE xz)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_MAINTAINER "The Stapes authors")

# These are opened or run, and not linked.
set(CPACK_DEBIAN_PACKAGE_DEPENDS ca-certificates)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "ffmpeg, libhdf5-103-1 | libhdf5-dev")
if(TARGET stapes_mpich)
  list(APPEND mpi_packages mpich)
endif()
if(TARGET stapes_openmpi)
  list(APPEND mpi_packages openmpi-bin)
endif()
list(JOIN mpi_packages " | " CPACK_DEBIAN_PACKAGE_RECOMMENDS)
if(TARGET stapes_cuda)
  string(APPEND CPACK_DEBIAN_PACKAGE_DESCRIPTION
         "\n\nA GPU needs NVIDIA's driver and the cuBLAS of CUDA ${CUDAToolkit_VERSION_MAJOR}.")
endif()

get_target_property(soversion libstapes SOVERSION)
file(CONFIGURE OUTPUT packaging/shlibs CONTENT "libstapes ${soversion} stapes (>= ${PROJECT_VERSION})\n")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${PROJECT_BINARY_DIR}/packaging/shlibs
                                       ${PROJECT_SOURCE_DIR}/packaging/debian/triggers)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)

include(CPack)
