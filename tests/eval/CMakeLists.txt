stapes_tests(eval comparison matching)
