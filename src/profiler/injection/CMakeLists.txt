# It lives in other people's processes, so it needs nothing but glibc and shows only entry.cpp.
file(GLOB sources CONFIGURE_DEPENDS *.cpp ../../gpu/cupti/*.cpp ../stacks/own/*.cpp)
set(probe ${CMAKE_CURRENT_SOURCE_DIR}/pytorch_probe.py)
add_custom_command(OUTPUT embedded.cpp DEPENDS ${probe} ${embed} VERBATIM
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=embedded.cpp -DFILES=${probe} -P ${embed})
add_library(gpuscope-recorder MODULE ${sources} embedded.cpp
  ../format/settings.cpp ../format/writer.cpp)
set_target_properties(gpuscope-recorder PROPERTIES
  PREFIX "" CXX_VISIBILITY_PRESET hidden INSTALL_RPATH "" INSTALL_RPATH_USE_LINK_PATH OFF
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_include_directories(gpuscope-recorder PRIVATE ../..)
target_include_directories(gpuscope-recorder SYSTEM PRIVATE ${CUPTI_INCLUDE_DIR})
target_link_libraries(gpuscope-recorder PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(gpuscope-recorder PRIVATE -static-libstdc++ -static-libgcc
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
  LINKER:--no-undefined LINKER:--gc-sections LINKER:-z,nodelete)
gpuscope_compile_by_folder(gpuscope-recorder)
add_dependencies(product gpuscope-recorder)
install(TARGETS gpuscope-recorder LIBRARY DESTINATION ${GPUSCOPE_LIBRARY_DIR})
