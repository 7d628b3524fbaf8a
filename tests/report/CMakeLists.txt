stapes_tests(report parts)
