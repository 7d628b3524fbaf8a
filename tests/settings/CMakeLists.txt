stapes_tests(settings espnet_flags settings)
