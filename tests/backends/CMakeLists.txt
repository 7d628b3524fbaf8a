find_package(OpenMP REQUIRED COMPONENTS C)
stapes_tests(backends cases open properties USES OpenMP::OpenMP_C)
# These run more threads than there may be cores, where a thread that spins holds up the others.
set_tests_properties(backends/cases backends/properties PROPERTIES
                     ENVIRONMENT OMP_WAIT_POLICY=passive)
set_tests_properties(backends/cases PROPERTIES LABELS heavy)

add_executable(bench_kernels ${PROJECT_SOURCE_DIR}/bench/kernels.c)
target_link_libraries(bench_kernels PRIVATE stapes_backends)
set_target_properties(bench_kernels PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
