cmake_minimum_required(VERSION 3.25)
if(SKBUILD)
  include(cmake/WheelTools.cmake)
endif()
project(gpuscope VERSION 0.1.0 LANGUAGES CXX)

option(GPUSCOPE_CUDA "Build the CUDA backend" ON)
option(GPUSCOPE_PYTHON "Build the Python package" ON)
option(BUILD_TESTING "Build the tests" ON)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

if(GPUSCOPE_CUDA)
  enable_language(CUDA)
  set(CMAKE_CUDA_STANDARD 20)
  set(CMAKE_CUDA_STANDARD_REQUIRED ON)
  # FindCUDAToolkit takes every library from beside this one, and would prefer the PATH's toolkit
  # to the compiler's own.
  find_library(CUDA_CUDART cudart PATHS ${CMAKE_CUDA_HOST_IMPLICIT_LINK_DIRECTORIES} NO_DEFAULT_PATH)
endif()

# The build tree has the layout of an installation: backends are found beside libgpuscope.
set(GPUSCOPE_LIBRARY_DIR lib/gpuscope)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${GPUSCOPE_LIBRARY_DIR})
# Installing replaces these paths (cmake/Relocate.cmake). CMake's own rewriting would pad them with
# empty entries, which the loader takes for the current folder.
set(CMAKE_INSTALL_RPATH "$ORIGIN;$ORIGIN/../${GPUSCOPE_LIBRARY_DIR}")
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
# RPATH rather than RUNPATH, so that an older libstdc++ in LD_LIBRARY_PATH cannot displace ours.
add_link_options(LINKER:--disable-new-dtags)

# Designated initializers leave fields at their defaults on purpose.
add_compile_options(
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wconversion;-Wshadow;-Wno-missing-field-initializers>")

# What a user needs, without the tests.
add_custom_target(product)
# A wheel takes this component, and leaves the one named timer.
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME program)

include(cmake/Unity.cmake)
include(cmake/Backend.cmake)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
if(GPUSCOPE_CORE_LIBRARY)
  gpuscope_build_cuda_backend_alone()
  return()
endif()

find_package(CLI11 REQUIRED)
find_package(simdjson REQUIRED)
find_package(simdutf REQUIRED)
find_package(SQLite3 REQUIRED)
find_package(zlib-ng REQUIRED)
find_package(Threads REQUIRED)
include(cmake/LibArchive.cmake)
find_program(PATCHELF patchelf REQUIRED)
find_library(DW_LIBRARY dw REQUIRED)
find_library(ELF_LIBRARY elf REQUIRED)
find_path(CLI11_INCLUDE_DIR CLI/CLI.hpp REQUIRED)
# For x86-64, for Arm servers, and for Jetsons before CUDA 13.
set(cuda_headers
  include targets/x86_64-linux/include targets/sbsa-linux/include targets/aarch64-linux/include)
find_path(NVML_INCLUDE_DIR nvml.h REQUIRED PATH_SUFFIXES ${cuda_headers})

find_path(CUPTI_INCLUDE_DIR cupti.h REQUIRED HINTS ${CUPTI_ROOT} PATH_SUFFIXES ${cuda_headers})

add_subdirectory(src/timer)
if(GPUSCOPE_PYTHON)
  add_subdirectory(python)
endif()
if(SKBUILD)
  include(cmake/Wheel.cmake)
  return()
endif()
add_subdirectory(src)
include(cmake/Library.cmake)
include(cmake/Package.cmake)

if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(benchmarks)
endif()
