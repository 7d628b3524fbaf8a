# The CUDA plug-in, built for the host against the emulator.
get_property(host_sources GLOBAL PROPERTY STAPES_CUDA_HOST_SOURCES)
get_property(kernel_sources GLOBAL PROPERTY STAPES_CUDA_KERNEL_SOURCES)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_EXTENSIONS ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O1 -g1")
include_directories(BEFORE .)
include_directories(SYSTEM ${CUDAToolkit_INCLUDE_DIRS})
add_compile_options(-fno-strict-aliasing)

add_library(emulator OBJECT cublas.cc device_memory.cc instructions.cc runtime.cc threads.cc
                            ${host_sources})
find_path(NCCL_HEADERS nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
if(NCCL_HEADERS)
  target_sources(emulator PRIVATE nccl.cc)
  target_include_directories(emulator SYSTEM PRIVATE ${NCCL_HEADERS})
endif()
set_source_files_properties(device_memory.cc instructions.cc threads.cc PROPERTIES
                            COMPILE_OPTIONS "-O3;-fno-sanitize=all;-U_FORTIFY_SOURCE")

# emulated_kernels(NAME SOURCE) compiles one .cu file as C++.
function(emulated_kernels name source)
  file(CONFIGURE OUTPUT ${name}.cc CONTENT "#include \"${source}\"\n")
  add_library(${name} OBJECT ${CMAKE_CURRENT_BINARY_DIR}/${name}.cc)
endfunction()

function(emulated_plugin name)
  add_library(${name} MODULE)
  target_link_libraries(${name} PRIVATE emulator ${ARGN})
  target_link_options(${name} PRIVATE -Wl,--no-undefined)
  set_target_properties(${name} PROPERTIES PREFIX "")
endfunction()

set(all_kernels "")
foreach(source IN LISTS kernel_sources)
  get_filename_component(stem ${source} NAME_WE)
  emulated_kernels(emulated_${stem} ${source})
  list(APPEND all_kernels emulated_${stem})
endforeach()
emulated_plugin(emulated ${all_kernels})

add_executable(test_emulated_cases test_cases.c)
target_link_libraries(test_emulated_cases PRIVATE stapes_backends stapes_test_support)
add_executable(test_emulated_models test_models.c)
target_link_libraries(test_emulated_models PRIVATE stapes_test_rig)
target_link_options(test_emulated_models PRIVATE LINKER:--wrap=declare_feed_forward)

# emulated_test(NAME PLUGIN ORDER COMMAND...)
function(emulated_test name plugin order)
  add_test(NAME emulator/${name} COMMAND ${ARGN})
  set_tests_properties(emulator/${name} PROPERTIES LABELS "cuda-emulated;heavy" ENVIRONMENT
    "STAPES_CUDA_PLUGIN=$<TARGET_FILE:${plugin}>;EMULATOR_ORDER=${order};CUDA_VISIBLE_DEVICES=0")
endfunction()

foreach(order forward backward)
  foreach(precision fp32 bf16)
    emulated_test(cases_${precision}_${order} emulated ${order} test_emulated_cases ${precision})
  endforeach()
endforeach()
emulated_test(models emulated forward test_emulated_models)

# planted_bug(NAME FILE RIGHT WRONG KERNEL COMPLAINT): with RIGHT replaced by WRONG in one file, the
# kernel's cases must fail with the complaint.
function(planted_bug name stem right wrong kernel complaint)
  set(source ${PROJECT_SOURCE_DIR}/src/backends/cuda/kernels/${stem}.cu)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  file(READ ${source} text)
  string(REPLACE "${right}" "${wrong}" planted "${text}")
  if(planted STREQUAL text)
    message(FATAL_ERROR "${source} no longer has the place for the planted bug ${name}")
  endif()
  file(CONFIGURE OUTPUT ${name}.cu CONTENT "@planted@" @ONLY)
  emulated_kernels(planted_${name} ${CMAKE_CURRENT_BINARY_DIR}/${name}.cu)
  list(REMOVE_ITEM all_kernels emulated_${stem})
  emulated_plugin(${name} ${all_kernels} planted_${name})
  emulated_test(finds_${name} ${name} forward test_emulated_cases fp32 ${kernel})
  set_tests_properties(emulator/finds_${name} PROPERTIES PASS_REGULAR_EXPRESSION "${complaint}")
endfunction()

planted_bug(missing_barrier transducer "__syncthreads();" "" transducer_paths "FAILED case")
planted_bug(overrun logits "rank < args.k" "rank <= args.k" top_k "wrote outside|use-after-poison")
planted_bug(wrong_leading_dimension gemm "blas_multiply(" "product.c.stride = width; blas_multiply("
            gemm "FAILED case|use-after-poison")
