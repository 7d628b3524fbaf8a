stapes_tests(base dtype files machine memory path random strings thread utf8)
