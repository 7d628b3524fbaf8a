add_library(stapes_test_toy STATIC toy.c)
target_link_libraries(stapes_test_toy PUBLIC stapes_backends stapes_train stapes_test_support)
stapes_tests(train diagnose optimizer schedule state trainer USES stapes_test_toy)
target_link_options(test_train_trainer PRIVATE LINKER:--wrap=model_open)

add_executable(probe_optimizer probe_optimizer.c)
target_link_libraries(probe_optimizer PRIVATE stapes_test_toy)

# For tests/end_to_end/test_crashes.py. It is loaded before the sanitizers are.
add_library(faults MODULE faults.c)
target_compile_options(faults PRIVATE -fno-sanitize=all)
target_link_options(faults PRIVATE -fno-sanitize=all)
