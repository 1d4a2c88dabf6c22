# For `pip install .`: the same compiler and headers as `make` uses, whatever the machine has.
set(deps ${CMAKE_CURRENT_SOURCE_DIR}/.deps)
foreach(group build cupti)
  execute_process(COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/scripts/install-deps ${group}
    COMMAND_ERROR_IS_FATAL ANY)
endforeach()
set(CMAKE_CXX_COMPILER ${deps}/build/bin/g++)
list(PREPEND CMAKE_PREFIX_PATH ${deps}/build)
set(CUPTI_ROOT ${deps}/cupti)
# An activated conda environment exports flags that point at its own libraries.
foreach(flags CXXFLAGS CPPFLAGS LDFLAGS)
  unset(ENV{${flags}})
endforeach()
