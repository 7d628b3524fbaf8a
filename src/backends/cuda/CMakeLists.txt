# The plug-in, which is a program of its own in all but name: it links nothing of the rest.
set(host_sources blas.c memory.c nccl.c open.c stamps.c)
set(kernel_sources attention.cu attention_fused.cu attention_fused_backward.cu attention_plain.cu
                   channels.cu convolution.cu covariance.cu ctc.cu curves.cu dynamic_filter.cu
                   gemm.cu joint.cu logits.cu pointwise.cu recurrent.cu rows.cu solve.cu spans.cu
                   transducer.cu update.cu)
list(TRANSFORM host_sources PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
list(TRANSFORM kernel_sources PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/kernels/)
# The emulator builds the same files.
set_property(GLOBAL PROPERTY STAPES_CUDA_HOST_SOURCES ${host_sources})
set_property(GLOBAL PROPERTY STAPES_CUDA_KERNEL_SOURCES ${kernel_sources})
if(STAPES_SANITIZE OR STAPES_COVERAGE)
  return()
endif()

add_library(stapes_cuda MODULE ${host_sources} ${kernel_sources})
# One PTX, assembled for each kind of card and kept for later ones.
set(nvcc_options "-gencode=arch=compute_80,code=[sm_80,sm_86,sm_89,sm_90,compute_80]"
                 -Xptxas=--warn-on-spills)
if(STAPES_WERROR)
  list(APPEND nvcc_options --Werror=all-warnings -Xptxas=--warning-as-error)
endif()
target_compile_options(stapes_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${nvcc_options}>")
target_link_libraries(stapes_cuda PRIVATE CUDA::cudart_static CUDA::cublas ${CMAKE_DL_LIBS})
set_target_properties(stapes_cuda PROPERTIES
  PREFIX "" OUTPUT_NAME stapes-cuda LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
  CUDA_ARCHITECTURES OFF CUDA_STANDARD 17 CUDA_RUNTIME_LIBRARY Static
  C_VISIBILITY_PRESET hidden CUDA_VISIBILITY_PRESET hidden)
# CMake leaves out the folders that nvcc links from, which the loader may not know.
target_link_options(stapes_cuda PRIVATE "LINKER:-rpath,${CUDAToolkit_LIBRARY_DIR}")
install(TARGETS stapes_cuda LIBRARY DESTINATION lib/stapes)
