# The wheel's command is the archive's, from the same build tree. Only the timer's module depends on
# the Python, so a wheel for another one takes little time.
set(release ${PROJECT_SOURCE_DIR}/build/release)
add_custom_target(command ALL USES_TERMINAL VERBATIM
  COMMAND ${outside_pip} ${PROJECT_SOURCE_DIR}/scripts/configure ${release} release
  COMMAND ${outside_pip} ${deps}/build/bin/cmake --build ${release} --target product)
# So that a Python that cannot be built for fails at once.
add_dependencies(command _core)
install(CODE "
  execute_process(COMMAND_ERROR_IS_FATAL ANY COMMAND \"${deps}/build/bin/cmake\"
    --install \"${release}\" --component program --prefix \"\${CMAKE_INSTALL_PREFIX}/gpuscope\")")
