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
add_subdirectory(levels)
add_subdirectory(new_family)
if(CUDAToolkit_FOUND AND STAPES_HEAVY_TESTS)
  add_subdirectory(emulator)
endif()
if(NOT STAPES_HEAVY_TESTS)
  set_target_properties(
    test_backends_cases bench_kernels bench_machine check_level probe_archives probe_audio probe_batchset probe_beam
    probe_espnet probe_espnet_front_end probe_features probe_formats probe_front_end probe_funasr
    probe_llm probe_nemo probe_optimizer probe_text probe_vocabulary
    PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
