# For `pip install .`: the same compiler and headers as `make` uses, whatever the machine has.
set(deps ${CMAKE_CURRENT_SOURCE_DIR}/.deps)
# pip's PYTHONPATH hides pip itself, and names a folder that is gone by the next build.
set(outside_pip ${CMAKE_COMMAND} -E env --unset=PYTHONPATH PYTHON=${Python_EXECUTABLE})
foreach(group build cupti)
  execute_process(COMMAND_ERROR_IS_FATAL ANY
    COMMAND ${outside_pip} ${CMAKE_CURRENT_SOURCE_DIR}/scripts/install-deps ${group})
endforeach()
set(CMAKE_CXX_COMPILER ${deps}/build/bin/g++)
list(PREPEND CMAKE_PREFIX_PATH ${deps}/build)
set(CUPTI_ROOT ${deps}/cupti)
# An activated conda environment exports flags that point at its own libraries.
foreach(flags CXXFLAGS CPPFLAGS LDFLAGS)
  unset(ENV{${flags}})
endforeach()
