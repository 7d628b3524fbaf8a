add_library(stapes_mock_hub STATIC mock_hub.c)
target_link_libraries(stapes_mock_hub PUBLIC stapes_formats stapes_test_support)

add_library(stapes_damage STATIC damage.c)
target_link_libraries(stapes_damage PUBLIC stapes_test_support)

add_library(stapes_counting STATIC counting.c)
target_link_libraries(stapes_counting PUBLIC stapes_formats stapes_test_support)

stapes_tests(formats checksum json limits mvn omegaconf tensor_file tensorboard yaml)
stapes_tests(formats nemo_archive tar USES stapes_damage)
stapes_tests(formats mindspeed torch USES stapes_counting stapes_damage)
stapes_tests(formats hub USES stapes_mock_hub)

add_executable(probe_formats probe_formats.c)
target_link_libraries(probe_formats PRIVATE stapes_formats)
add_executable(probe_archives probe_archives.c)
target_link_libraries(probe_archives PRIVATE stapes_formats)
