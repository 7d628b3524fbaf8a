stapes_tests(eval comparison)
