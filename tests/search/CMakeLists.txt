stapes_tests(search ctc_align frames greedy transducer_beam)

add_library(beam_cases STATIC beam_case.c)
target_link_libraries(beam_cases PUBLIC stapes_search stapes_formats)
stapes_tests(search beam beam_espnet USES beam_cases)

add_executable(probe_beam probe_beam.c)
target_link_libraries(probe_beam PRIVATE beam_cases)
