cmake_minimum_required(VERSION 3.22)
project(stapes VERSION 1.0.0 LANGUAGES C CXX)

option(STAPES_WERROR "Treat compiler warnings as errors" OFF)
option(STAPES_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(STAPES_COVERAGE "Count the lines that run, for gcov" OFF)
option(STAPES_FUZZ "Build only the fuzz targets, against clang's libFuzzer" OFF)
option(STAPES_CUDA "Build the CUDA plug-in if the toolkit is found" ON)
option(STAPES_KERNELS_ONLY "Build only the CPU's kernels and their cases, which need no library" OFF)
option(STAPES_SIMDE "Build the AVX-512 kernels over SIMDe, to test them on any processor" OFF)
option(STAPES_TESTS "Build the tests and benchmark programs" ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_FLAGS_RELEASE "-O2 -g")
# C++ serves only for the shim over SentencePiece, the CUDA kernels and their emulator.
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -g")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_definitions(_GNU_SOURCE STAPES_VERSION="${PROJECT_VERSION}")
# A multiply and an add fuse only where the source says so, which keeps a result the same in a
# loop's body and in its tail.
set(host_options -ffp-contract=off -fno-math-errno -Wall -Wextra -Wshadow -Wvla -Wformat=2
                 -Wno-format-nonliteral -Wno-missing-field-initializers)
if(STAPES_WERROR)
  list(APPEND host_options -Werror)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:${host_options}>"
                    "$<$<COMPILE_LANGUAGE:C>:-Wstrict-prototypes;-Wmissing-prototypes>")
if(STAPES_SANITIZE)
  # The reports need only line numbers, and tracking variables through the checks is slow.
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all
                      -fno-omit-frame-pointer -g1)
  add_link_options(-fsanitize=address,undefined)
endif()
if(STAPES_COVERAGE)
  # gcov derives some counts from others, so a race could credit a line that never ran.
  # The emulated kernels run on one thread, and atomic counts would make them far slower.
  add_compile_options(--coverage -O1 -g0 $<$<COMPILE_LANGUAGE:C>:-fprofile-update=atomic>)
  add_link_options(--coverage)
endif()
if(STAPES_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
include(GNUInstallDirs)
include(cmake/Folders.cmake)

if(STAPES_CUDA AND NOT STAPES_FUZZ AND NOT STAPES_KERNELS_ONLY)
  find_package(CUDAToolkit 12.5 QUIET)
endif()
if(CUDAToolkit_FOUND AND NOT STAPES_SANITIZE AND NOT STAPES_COVERAGE)
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE} CACHE FILEPATH "")
  set(CMAKE_CUDA_ARCHITECTURES 80)
  enable_language(CUDA)
endif()

include_directories(src)
set(folders base formats search audio text data survey device comm backends tensor ops nn settings
            models eval report train asr_train runtime library cli)
if(STAPES_FUZZ)
  list(REMOVE_ITEM folders backends runtime library cli)
elseif(STAPES_KERNELS_ONLY)
  set(folders base device backends)
endif()
foreach(folder IN LISTS folders)
  if(EXISTS ${PROJECT_SOURCE_DIR}/src/${folder}/CMakeLists.txt)
    add_subdirectory(src/${folder})
  endif()
endforeach()

if(TARGET stapes)
  add_subdirectory(packaging)
  include(cmake/Package.cmake)
endif()

if(STAPES_FUZZ)
  add_subdirectory(tests/fuzz)
elseif(STAPES_KERNELS_ONLY)
  add_subdirectory(tests/levels)
elseif(STAPES_TESTS)
  enable_testing()
  add_subdirectory(examples)
  add_subdirectory(tests)
endif()
