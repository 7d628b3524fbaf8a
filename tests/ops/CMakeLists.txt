stapes_tests(ops alignment attention channels convolution ops qwen recurrent USES stapes_test_workbench)
