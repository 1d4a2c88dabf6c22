# cmake -S examples/measure -B measure -DCMAKE_PREFIX_PATH=WHERE_GPUSCOPE_IS_INSTALLED
cmake_minimum_required(VERSION 3.18)
project(measure LANGUAGES CXX)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

find_package(gpuscope REQUIRED)

add_executable(on_host on_host.cpp)
target_link_libraries(on_host PRIVATE gpuscope::gpuscope)

include(CheckLanguage)
check_language(CUDA)
if(CMAKE_CUDA_COMPILER)
  enable_language(CUDA)
  add_executable(on_gpu on_gpu.cu)
  target_link_libraries(on_gpu PRIVATE gpuscope::gpuscope)
endif()
