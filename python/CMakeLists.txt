find_package(Python 3.9 REQUIRED COMPONENTS Interpreter Development.Module
  OPTIONAL_COMPONENTS Development.SABIModule)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

# nanobind's own sources are not written for our warnings.
get_directory_property(warnings COMPILE_OPTIONS)
set_directory_properties(PROPERTIES COMPILE_OPTIONS "")
# Debian's pyconfig.h includes another from the system's folder, which our compiler does not search.
cmake_path(GET Python_INCLUDE_DIRS FILENAME python_name)
file(GLOB configs RELATIVE /usr/include /usr/include/*-linux-gnu/${python_name}/pyconfig.h)
foreach(config IN LISTS configs)
  configure_file(/usr/include/${config} include/${config} COPYONLY)
endforeach()
include_directories(SYSTEM ${CMAKE_CURRENT_BINARY_DIR}/include)
# Its own domain, because it has its own C++ runtime.
nanobind_add_module(_core STABLE_ABI NB_SUPPRESS_WARNINGS NB_DOMAIN gpuscope core.cpp)
target_compile_options(_core PRIVATE ${warnings})
target_compile_definitions(_core PRIVATE GPUSCOPE_VERSION="${PROJECT_VERSION}")
gpuscope_link_timer(_core PyInit__core)

# PYTHONPATH=build/python finds the whole package.
set(package ${PROJECT_BINARY_DIR}/python/gpuscope)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
file(GLOB files CONFIGURE_DEPENDS gpuscope/*.py gpuscope/*.pyi gpuscope/py.typed)
foreach(file IN LISTS files)
  cmake_path(GET file FILENAME name)
  add_custom_command(OUTPUT ${package}/${name} DEPENDS ${file} VERBATIM
    COMMAND ${CMAKE_COMMAND} -E copy ${file} ${package}/${name})
  list(APPEND copies ${package}/${name})
endforeach()
add_custom_target(python_package ALL DEPENDS ${copies})
add_dependencies(python_package _core)
add_dependencies(product python_package)

if(SKBUILD)
  set(destination gpuscope)
else()
  set(destination python/gpuscope)
endif()
install(TARGETS _core LIBRARY DESTINATION ${destination} COMPONENT timer)
install(FILES ${files} DESTINATION ${destination} COMPONENT timer)
