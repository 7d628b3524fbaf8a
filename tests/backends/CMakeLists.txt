find_package(OpenMP REQUIRED COMPONENTS C)
stapes_tests(backends cases open properties threads USES OpenMP::OpenMP_C)
# These run more threads than there may be cores, where a thread that spins holds up the others.
set_tests_properties(backends/cases backends/properties backends/threads PROPERTIES
                     ENVIRONMENT OMP_WAIT_POLICY=passive)
set_tests_properties(backends/cases PROPERTIES LABELS heavy)

foreach(name kernels machine)
  add_executable(bench_${name} ${PROJECT_SOURCE_DIR}/bench/${name}.c)
  target_link_libraries(bench_${name} PRIVATE stapes_backends)
  set_target_properties(bench_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endforeach()
