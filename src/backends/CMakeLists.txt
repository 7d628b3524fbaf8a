find_package(OpenMP REQUIRED COMPONENTS C)

stapes_library(backends
  SOURCES backends.c host_memory.c plugin.c
          cases/alignment.c cases/attention.c cases/channels.c cases/complex.c cases/convolution.c
          cases/dense.c cases/dynamic_filter.c cases/logits.c cases/recurrent.c cases/rows.c
          cases/selftest.c cases/spans.c cases/trial.c cases/update.c cases/verdict.c
          cpu/cores.c cpu/cpu.c cpu/crew.c cpu/stream.c
          reference/alignment.c reference/attention.c reference/channels.c reference/complex.c
          reference/convolution.c reference/dense.c reference/dynamic_filter.c reference/logits.c
          reference/recurrent.c reference/reference.c reference/rows.c reference/spans.c
          reference/transducer.c reference/update.c
  USES stapes_device)
target_link_libraries(stapes_backends PRIVATE OpenMP::OpenMP_C ${CMAKE_DL_LIBS})
if(CUDAToolkit_FOUND)
  add_subdirectory(cuda)
endif()

# cpu_level(NAME [compiler flags ...]) compiles cpu/kernels/ for one instruction set.
function(cpu_level level)
  set(sources additive.c alignment.c attention.c attention_backward.c attention_lone.c
              attention_relative.c attention_tiles.c channels.c channels_scale.c channels_tiles.c
              convolution.c convolution_bands.c convolution_time.c covariance.c curves.c
              dynamic_filter.c gemm.c gemm_few_rows.c gemm_memo.c gemm_unpacked.c joint.c level.c
              logits.c pointwise.c product.c recurrent.c rows.c solve.c spans.c transducer.c update.c)
  list(TRANSFORM sources PREPEND cpu/kernels/)
  add_library(stapes_cpu_${level} OBJECT ${sources})
  stapes_shareable(stapes_cpu_${level})
  target_compile_definitions(stapes_cpu_${level} PRIVATE LEVEL=${level} LEVEL_${level})
  target_compile_options(stapes_cpu_${level} PRIVATE ${ARGN})
  target_sources(stapes_backends PRIVATE $<TARGET_OBJECTS:stapes_cpu_${level}>)
endfunction()

cpu_level(portable)
if(STAPES_SIMDE)
  target_compile_definitions(stapes_backends PRIVATE STAPES_SIMDE)
  # Unoptimised, since splitting the unrolled loops' vectors takes the compiler many minutes.
  cpu_level(avx512 -Wno-psabi -O0 -g0)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  cpu_level(neon)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|amd64|AMD64)$")
  cpu_level(avx2 -mavx2 -mfma)
  cpu_level(avx512 -mavx512f -mavx512dq -mfma)
endif()
