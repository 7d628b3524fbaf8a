# One program holds every target. With STAPES_FUZZ libFuzzer drives it; otherwise replay.c does.
add_executable(fuzz bundle.c fuzz.c fuzz_data.c fuzz_features.c fuzz_formats.c fuzz_hub.c
                    fuzz_run.c fuzz_text.c mock_ffmpeg.c sandbox.c)
target_include_directories(fuzz PRIVATE ..)
target_link_libraries(fuzz PRIVATE stapes_survey stapes_train)

# sandbox.c stands in for the first two lines of these, then fuzz_hub.c and mock_ffmpeg.c.
set(wrapped access dlopen fopen gzopen lstat nftw open opendir realpath stat
            fsync mkdir posix_spawnp rename symlink unlink
            http_close http_open http_send
            child_start child_stop child_wait)
list(TRANSFORM wrapped PREPEND LINKER:--wrap=)
target_link_options(fuzz PRIVATE ${wrapped})

if(STAPES_FUZZ)
  target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
  return()
endif()

target_sources(fuzz PRIVATE replay.c)
add_test(NAME fuzz/seeds COMMAND python3 ${CMAKE_CURRENT_SOURCE_DIR}/seeds.py seeds)
add_test(NAME fuzz/replay COMMAND fuzz seeds)
set_tests_properties(fuzz/seeds PROPERTIES FIXTURES_SETUP fuzz_seeds)
set_tests_properties(fuzz/replay PROPERTIES FIXTURES_REQUIRED fuzz_seeds)
