# These run in the tuned program's own Python. The folder's name makes a diagnosis take them for a
# library, and not for the user's code.
set(folder ${GPUSCOPE_LIBRARY_DIR}/site-packages)
file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/python python/*.py)
foreach(file IN LISTS files)
  set(copy ${PROJECT_BINARY_DIR}/${folder}/${file})
  add_custom_command(OUTPUT ${copy} DEPENDS python/${file} VERBATIM
    COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_CURRENT_SOURCE_DIR}/python/${file} ${copy})
  list(APPEND copies ${copy})
endforeach()
add_custom_target(tune_python ALL DEPENDS ${copies})
add_dependencies(product tune_python)
install(DIRECTORY python/ DESTINATION ${folder} FILES_MATCHING PATTERN *.py
  PATTERN __pycache__ EXCLUDE)
