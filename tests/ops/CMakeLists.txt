stapes_tests(ops adapters alignment attention channels convolution divergence ops qwen recurrent
             USES stapes_test_workbench)
