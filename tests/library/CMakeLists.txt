# These link the shared library, as a user's program does.
add_library(stapes_library INTERFACE)
target_link_libraries(stapes_library INTERFACE libstapes)
add_library(library_rig STATIC rig.c)
target_link_libraries(library_rig PUBLIC libstapes stapes_audio stapes_test_support)
stapes_tests(library release_1 score stream train transcribe USES library_rig)
