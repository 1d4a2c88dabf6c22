find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)
include_directories(${CMAKE_CURRENT_SOURCE_DIR})

# Beside bin/ and lib/, so that the tests find the library as the program does.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
set(fakes_dir ${PROJECT_BINARY_DIR}/tests/fakes)

# Stand-ins for NVIDIA's libraries, each in a folder of its own for LD_LIBRARY_PATH.
function(add_fake folder name version source)
  add_library(fake_${folder} SHARED fakes/${source})
  set_target_properties(fake_${folder} PROPERTIES
    OUTPUT_NAME ${name} SOVERSION ${version} LIBRARY_OUTPUT_DIRECTORY ${fakes_dir}/${folder})
endfunction()

add_fake(driver cuda 1 driver.cpp)
add_fake(nccl nccl 2 nccl.cpp)
add_fake(nvml nvidia-ml 1 nvml.cpp)
target_include_directories(fake_nvml SYSTEM PRIVATE ${NVML_INCLUDE_DIR})
target_link_libraries(fake_nvml PRIVATE ${CMAKE_DL_LIBS})

# The first only lends its name, so that the others load Open MPI and yet build without it.
add_fake(mpi mpi 40 driver.cpp)
foreach(function Allgather Iprobe)
  add_fake(hung_${function} hung_mpi 1 hung_mpi.cpp)
  target_compile_definitions(fake_hung_${function} PRIVATE HUNG_FUNCTION=MPI_${function})
  target_link_libraries(fake_hung_${function} PRIVATE fake_mpi)
  target_link_options(fake_hung_${function} PRIVATE LINKER:--no-as-needed)
endforeach()

# The driver and CUPTI in one, and a program in C++ that uses them.
add_fake(traced cuda 1 traced_cuda.cpp)
target_sources(fake_traced PRIVATE fakes/persisting_l2.cpp)
target_include_directories(fake_traced SYSTEM PRIVATE ${CUPTI_INCLUDE_DIR})
target_compile_options(fake_traced PRIVATE -Og)
target_link_libraries(fake_traced PRIVATE Threads::Threads)
foreach(program native_loop native_hang)
  add_executable(${program} programs/${program}.cpp)
  target_include_directories(${program} SYSTEM PRIVATE ${CUPTI_INCLUDE_DIR})
  target_compile_options(${program} PRIVATE -O1 -g)
  target_link_libraries(${program} PRIVATE fake_traced ${CMAKE_DL_LIBS})
  set_target_properties(${program} PROPERTIES INSTALL_RPATH ${fakes_dir}/traced)
endforeach()
add_fake(kineto torch_cpu 1 kineto.cpp)
target_include_directories(fake_kineto SYSTEM PRIVATE ${CUPTI_INCLUDE_DIR})
target_link_libraries(fake_kineto PRIVATE fake_traced)
add_fake(c10 c10 1 c10.cpp)
add_library(fake_c10_cuda SHARED fakes/c10.cpp)
set_target_properties(fake_c10_cuda PROPERTIES OUTPUT_NAME c10_cuda
  LIBRARY_OUTPUT_DIRECTORY ${fakes_dir}/c10_cuda INSTALL_RPATH ${fakes_dir}/c10)
target_compile_definitions(fake_c10_cuda PRIVATE ALLOCATOR)
target_link_libraries(fake_c10_cuda PRIVATE fake_c10 Threads::Threads)
# With its table of imports read-only, as some distributions build PyTorch.
target_link_options(fake_c10_cuda PRIVATE LINKER:-z,relro,-z,now)
add_fake(matmul_log cublasLt 12 cublas_lt.cpp)
# A library that is linked to CUPTI, as a profiler is. The first only lends its name.
add_fake(cupti_name cupti 13 driver.cpp)
add_fake(profiler profiler 1 driver.cpp)
target_link_libraries(fake_profiler PRIVATE fake_cupti_name)
target_link_options(fake_profiler PRIVATE LINKER:--no-as-needed)
add_executable(measured programs/measured.cpp)
target_compile_options(measured PRIVATE -Og)
target_link_libraries(measured PRIVATE gpuscope-timer fake_traced)
set_target_properties(measured PROPERTIES INSTALL_RPATH "${fakes_dir}/traced;$ORIGIN/../lib")

# The tests build these against an installation. Here they are only for clang-tidy to find.
add_library(measure_example OBJECT EXCLUDE_FROM_ALL ../examples/measure/on_host.cpp)
if(GPUSCOPE_CUDA)
  target_sources(measure_example PRIVATE ../examples/measure/on_gpu.cu)
  find_package(CUDAToolkit REQUIRED)
  target_link_libraries(measure_example PRIVATE CUDA::cudart_static)
endif()
target_link_libraries(measure_example PRIVATE gpuscope-timer)

# A backend for a "CUDA 99", whose cuBLAS no machine has.
add_fake(cublas cublasLt 99 driver.cpp)
add_library(fake_backend MODULE fakes/backend.cpp)
target_link_libraries(fake_backend PRIVATE gpuscope_core fake_cublas)
target_link_options(fake_backend PRIVATE LINKER:--no-as-needed)
set_target_properties(fake_backend PROPERTIES
  OUTPUT_NAME gpuscope-cuda99 LIBRARY_OUTPUT_DIRECTORY ${fakes_dir}/backend)

# Separate programs, because the tests of whole runs fork, which CUDA and OpenMP do not survive.
file(GLOB unit_sources CONFIGURE_DEPENDS */*_test.cpp render/*/*_test.cpp)
file(GLOB backends_sources CONFIGURE_DEPENDS bench/backends/*.cpp)
file(GLOB runs_sources CONFIGURE_DEPENDS bench/run/*.cpp)
foreach(suite unit backends runs)
  add_executable(${suite}_tests ${${suite}_sources})
  target_link_libraries(${suite}_tests PRIVATE gpuscope_core GTest::gmock_main)
  target_compile_options(${suite}_tests PRIVATE -Og)
  set_target_properties(${suite}_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 16)
  gtest_discover_tests(${suite}_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES
    PROPERTIES TIMEOUT 300 ENVIRONMENT "RC_PARAMS=seed=1")
endforeach()
target_link_libraries(unit_tests PRIVATE rapidcheck SQLite3::SQLite3 ${CMAKE_DL_LIBS})
# The rest of the timer is tested as its users reach it, in tests/timer/test_timeit*.py.
target_sources(unit_tests PRIVATE
  ../src/timer/agreement.cpp ../src/timer/closeness.cpp ../src/timer/judgement.cpp
  ../src/timer/numbers.cpp ../src/timer/rates.cpp ../src/timer/wording.cpp)
target_sources(unit_tests PRIVATE
  ../src/profiler/injection/memory_error.cpp ../src/profiler/injection/shape_schedule.cpp)
target_include_directories(unit_tests PRIVATE ../include)
add_dependencies(unit_tests fake_nvml)
target_compile_definitions(unit_tests PRIVATE FAKE_NVML="$<TARGET_FILE:fake_nvml>")

# For tests/support/stacks.py.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_library(stacks_probe MODULE profiler/stacks/probe.cpp)
target_link_libraries(stacks_probe PRIVATE gpuscope_core Threads::Threads)
target_compile_options(stacks_probe PRIVATE -O0)
add_library(future_python MODULE profiler/stacks/future_python.cpp)
set_target_properties(future_python PROPERTIES OUTPUT_NAME python3.99)
add_dependencies(stacks_probe future_python)
foreach(level O0 O2)
  add_executable(native_${level} profiler/stacks/native.cpp)
  target_compile_options(native_${level} PRIVATE -${level} -g)
  target_link_libraries(native_${level} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
  add_dependencies(stacks_probe native_${level})
endforeach()
# Its addresses are then absolute, and the other's relative.
target_link_options(native_O0 PRIVATE -no-pie)
# Debug files are looked up by this, on servers too.
target_link_options(native_O2 PRIVATE LINKER:--build-id)

# For tests/tune/test_sandbox*.py.
add_executable(sandboxed tune/sandboxed.cpp)
target_link_libraries(sandboxed PRIVATE gpuscope_core)
target_compile_options(sandboxed PRIVATE -Og)

add_subdirectory(fuzz)
