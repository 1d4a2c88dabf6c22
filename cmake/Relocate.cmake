# Runs at install time: strips each binary, and makes it look for libraries beside itself alone.
set(root "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}")

function(relocate file rpath)
  execute_process(COMMAND "@CMAKE_STRIP@" --strip-unneeded "${file}" COMMAND_ERROR_IS_FATAL ANY)
  execute_process(COMMAND "@PATCHELF@" --force-rpath --set-rpath "${rpath}" "${file}"
    COMMAND_ERROR_IS_FATAL ANY)
endfunction()

relocate("${root}/bin/gpuscope" "$ORIGIN/../@GPUSCOPE_LIBRARY_DIR@")

# A wheel can hold no links, so each library takes the name that the loader asks for.
file(GLOB libraries "${root}/@GPUSCOPE_LIBRARY_DIR@/*.so*")
foreach(library IN LISTS libraries)
  if(IS_SYMLINK "${library}")
    file(REAL_PATH "${library}" contents)
    file(RENAME "${contents}" "${library}")
  endif()
endforeach()

file(GLOB libraries "${root}/@GPUSCOPE_LIBRARY_DIR@/*.so*")
foreach(library IN LISTS libraries)
  relocate("${library}" "$ORIGIN")
endforeach()
