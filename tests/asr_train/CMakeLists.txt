stapes_tests(asr_train mapping writers)
