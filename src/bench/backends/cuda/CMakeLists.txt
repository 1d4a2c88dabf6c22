find_package(CUDAToolkit 12.2 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp kernels/*.cu)
set(name cuda${CUDAToolkit_VERSION_MAJOR})
gpuscope_add_backend(${name} ${sources})
target_link_libraries(gpuscope-${name} PRIVATE CUDA::cublasLt CUDA::cudart_static)
target_compile_options(gpuscope-${name} PRIVATE
  "$<$<COMPILE_LANGUAGE:CUDA>:-Wno-deprecated-gpu-targets;--threads=0>")
# Hopper's own instructions are in no later card, so these kernels have that one architecture.
file(GLOB hopper_sources CONFIGURE_DEPENDS kernels/hopper/*.cu)
add_library(gpuscope-hopper OBJECT ${hopper_sources})
set_target_properties(gpuscope-hopper PROPERTIES
  CUDA_ARCHITECTURES 90a-real CUDA_VISIBILITY_PRESET hidden POSITION_INDEPENDENT_CODE ON)
target_link_libraries(gpuscope-hopper PRIVATE gpuscope_core CUDA::cudart_static)
target_link_libraries(gpuscope-${name} PRIVATE gpuscope-hopper)
# CMake leaves folders inside the project out of the search path, and a fetched toolkit is in one.
cmake_path(GET CUDA_cublasLt_LIBRARY PARENT_PATH cublas_dir)
set_property(TARGET gpuscope-${name} APPEND PROPERTY INSTALL_RPATH ${cublas_dir})

# cuDNN is loaded at run time (cudnn_calls.cpp), so only its folder is noted.
find_path(CUDNN_INCLUDE_DIR cudnn.h REQUIRED HINTS ${CUDNN_ROOT}/include ${CUDAToolkit_INCLUDE_DIRS})
find_path(CUDNN_FRONTEND_INCLUDE_DIR cudnn_frontend.h REQUIRED)
target_include_directories(gpuscope-${name} SYSTEM PRIVATE
  ${CUDNN_INCLUDE_DIR} ${CUDNN_FRONTEND_INCLUDE_DIR})
target_compile_definitions(gpuscope-${name} PRIVATE CUDNN_FRONTEND_SKIP_JSON_LIB)
# Each has names that hide another file's.
set_source_files_properties(gemm.cpp kernels/sum.cu PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# The frontend is a large header, and none of it runs while a kernel is timed.
set_source_files_properties(cudnn.cpp PROPERTIES COMPILE_OPTIONS -O1)
if(CUDNN_ROOT)
  set_property(TARGET gpuscope_core APPEND PROPERTY INSTALL_RPATH ${CUDNN_ROOT}/lib)
endif()

# What `make` had to fetch is not on the machine once the checkout is gone. So `make install` adds
# this component, which no archive or wheel has.
foreach(folder ${cublas_dir} ${CUDNN_ROOT}/lib)
  string(FIND ${folder} ${PROJECT_SOURCE_DIR}/.deps/ at)
  if(at EQUAL 0)
    file(GLOB fetched ${folder}/libcublasLt.so.* ${folder}/libcudnn*.so.*
      ${folder}/libnvrtc.so.* ${folder}/libnvrtc-builtins.so.*)
    foreach(file IN LISTS fetched)
      file(REAL_PATH ${file} contents)
      cmake_path(GET file FILENAME file_name)
      # The names that the loader asks for, and not their longer twins.
      if(file_name MATCHES "\\.so\\.[0-9]+$|builtins\\.so\\.[0-9]+\\.[0-9]+$")
        install(FILES ${contents} RENAME ${file_name} DESTINATION ${GPUSCOPE_LIBRARY_DIR}/nvidia
          COMPONENT nvidia EXCLUDE_FROM_ALL)
      endif()
    endforeach()
  endif()
endforeach()
