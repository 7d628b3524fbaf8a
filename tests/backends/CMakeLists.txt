find_package(OpenMP REQUIRED COMPONENTS C)

stapes_tests(backends cases open properties threads)
stapes_tests(backends guest USES OpenMP::OpenMP_C)
set_tests_properties(backends/guest PROPERTIES ENVIRONMENT OMP_WAIT_POLICY=active)
set_tests_properties(backends/cases PROPERTIES LABELS heavy)

foreach(name kernels machine)
  add_executable(bench_${name} ${PROJECT_SOURCE_DIR}/bench/${name}.c)
  target_link_libraries(bench_${name} PRIVATE stapes_backends)
  set_target_properties(bench_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endforeach()
