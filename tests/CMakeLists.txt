option(STAPES_HEAVY_TESTS "Also build what only heavy tests, peers and benchmarks use" ON)

pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)
add_library(stapes_test_support STATIC support/support.c)
target_include_directories(stapes_test_support PUBLIC .)
target_compile_definitions(stapes_test_support PUBLIC FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
target_link_libraries(stapes_test_support PUBLIC stapes_base PkgConfig::cmocka)

foreach(folder IN LISTS folders)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()
add_subdirectory(fuzz)
if(CUDAToolkit_FOUND AND STAPES_HEAVY_TESTS)
  add_subdirectory(emulator)
endif()
if(NOT STAPES_HEAVY_TESTS)
  set_target_properties(
    test_backends_cases bench_kernels probe_archives probe_audio probe_batchset probe_beam
    probe_espnet probe_features probe_formats probe_front_end probe_funasr probe_llm probe_nemo
    probe_optimizer probe_text probe_vocabulary
    PROPERTIES EXCLUDE_FROM_ALL ON)
endif()

file(GLOB unlisted CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */test_*.c)
foreach(file IN LISTS unlisted)
  string(REGEX REPLACE "(.*)/test_(.*)\\.c" "\\1" folder ${file})
  string(REGEX REPLACE "(.*)/test_(.*)\\.c" "\\2" name ${file})
  if(NOT TARGET test_${folder}_${name} AND folder MATCHES "^(cli|asr_train|settings|models|eval|report|ops|nn|search|formats|text|data|audio)$")
    add_executable(test_${folder}_${name} ${file})
    target_link_libraries(test_${folder}_${name} PRIVATE stapes_cli stapes_test_rig stapes_test_workbench stapes_test_results)
    add_test(NAME ${folder}/${name} COMMAND test_${folder}_${name})
  endif()
endforeach()
