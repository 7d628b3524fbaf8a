stapes_library(models
  SOURCES captions.c changes.c checkpoint_format.c coverage.c ctc_head.c example.c export.c
          families.c frames.c labels.c layers.c locate.c lora.c model.c new_vocabulary.c open.c
          search_options.c section.c statistics.c transcriber.c transcript.c transducer_greedy.c
          weights.c window.c words.c
  USES stapes_audio stapes_data stapes_nn stapes_search stapes_settings stapes_text
  PACKAGES zlib)

# stapes_family(SOURCE...) is all that a family's own CMakeLists.txt says.
function(stapes_family)
  target_sources(${family_target} PRIVATE ${ARGN})
endfunction()

set(family_target stapes_models)
file(GLOB family_lists CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(family_list IN LISTS family_lists)
  cmake_path(GET family_list PARENT_PATH family_folder)
  add_subdirectory(${family_folder})
endforeach()
