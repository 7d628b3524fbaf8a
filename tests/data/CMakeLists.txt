stapes_tests(data loader packing plan tarred)
stapes_tests(data plan_properties)

add_library(corpus_expectations STATIC expect.c)
target_link_libraries(corpus_expectations PUBLIC stapes_data stapes_test_support)
stapes_tests(data corpus folders funasr_lists kaldi manifests stored subtitles tables USES corpus_expectations)

add_executable(probe_corpus probe_corpus.c)
target_link_libraries(probe_corpus PRIVATE stapes_data)

stapes_tests(data batchset data_json)
add_executable(probe_batchset probe_batchset.c)
target_link_libraries(probe_batchset PRIVATE stapes_data)
