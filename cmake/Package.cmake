install(CODE "if(POLICY CMP0207)\ncmake_policy(SET CMP0207 NEW)\nendif()")
# An installation carries every library that it needs, except glibc's and NVIDIA's.
install(RUNTIME_DEPENDENCY_SET bundled
  PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread)\\.so" "^libcu"
  LIBRARY DESTINATION ${GPUSCOPE_LIBRARY_DIR})
find_program(PATCHELF patchelf REQUIRED)
configure_file(cmake/Relocate.cmake Relocate.cmake @ONLY)
install(SCRIPT ${PROJECT_BINARY_DIR}/Relocate.cmake)
install(FILES README.md DESTINATION share/gpuscope)
install(DIRECTORY docs schemas DESTINATION share/gpuscope)
install(PROGRAMS examples/fleet.sbatch DESTINATION share/gpuscope/examples)

if(GPUSCOPE_CUDA)
  string(REGEX MATCH "^[0-9]+" cuda_major ${CMAKE_CUDA_COMPILER_VERSION})
  set(flavour cuda${cuda_major})
else()
  set(flavour cpu)
endif()
set(CPACK_GENERATOR TGZ)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_PACKAGE_FILE_NAME gpuscope-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR}-${flavour})
set(CPACK_OUTPUT_FILE_PREFIX ${PROJECT_SOURCE_DIR}/dist)
include(CPack)
