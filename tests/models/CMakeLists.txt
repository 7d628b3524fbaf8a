add_library(stapes_test_results STATIC nemo_results.c)
target_include_directories(stapes_test_results PUBLIC ..)
target_link_libraries(stapes_test_results PUBLIC stapes_models)

add_library(stapes_test_rig STATIC rig.c)
target_link_libraries(stapes_test_rig PUBLIC stapes_backends stapes_train stapes_test_support)
stapes_tests(models decoding fitting folders full_device long_audio prompt training USES stapes_test_rig)
stapes_tests(models nemo_contexts nemo_networks nemo_stream USES stapes_test_rig stapes_test_results)
stapes_tests(models nemo_long_audio USES stapes_test_rig)
stapes_tests(models espnet_rows)
target_link_options(test_models_nemo_stream PRIVATE -Wl,--wrap=search_feed)

add_executable(probe_nemo probe_nemo.c)
target_link_libraries(probe_nemo PRIVATE stapes_backends stapes_test_results)
