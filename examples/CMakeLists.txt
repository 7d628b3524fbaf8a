# A project of its own, which uses an installed Stapes. Stapes' build includes it too.
cmake_minimum_required(VERSION 3.22)
project(stapes_examples LANGUAGES C)

if(NOT TARGET stapes::stapes)
  find_package(stapes REQUIRED)
endif()

foreach(example IN ITEMS fine_tune transcribe)
  add_executable(${example} ${example}.c)
  target_link_libraries(${example} PRIVATE stapes::stapes)
endforeach()
