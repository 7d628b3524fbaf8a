stapes_tests(audio audio augment ffmpeg filter_banks front_end log_mel mixer scan)
stapes_tests(audio features preprocess USES stapes_damage)

foreach(probe IN ITEMS probe_audio probe_features probe_front_end)
  add_executable(${probe} ${probe}.c)
  target_link_libraries(${probe} PRIVATE stapes_audio)
endforeach()
