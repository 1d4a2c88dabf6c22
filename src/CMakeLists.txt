# These are libraries of their own.
set(apart "/(bench/backends/(cpu|cuda)|cli|gpu/cupti|profiler/injection|timer)/[^/]+(/[^/]+)?$")
file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS *.cpp)
list(FILTER core_sources EXCLUDE REGEX "/src${apart}")
file(GLOB embedded CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/data/*.json render/*/*.css)
find_program(ESBUILD esbuild REQUIRED HINTS ${PROJECT_SOURCE_DIR}/.deps/page/bin)
file(GLOB script_sources CONFIGURE_DEPENDS render/html/script/*.ts)
add_custom_command(OUTPUT page.js DEPENDS ${script_sources} VERBATIM
  COMMAND ${ESBUILD} ${CMAKE_CURRENT_SOURCE_DIR}/render/html/script/main.ts --bundle --minify
    --format=esm --target=es2022 --log-level=warning --outfile=page.js)
list(APPEND embedded ${CMAKE_CURRENT_BINARY_DIR}/page.js)
set(embed ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake)
add_custom_command(OUTPUT embedded.cpp DEPENDS ${embedded} ${embed} VERBATIM
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=embedded.cpp "-DFILES=${embedded}" -P ${embed})

# Nothing in these runs often enough to repay the compiler's time.
file(GLOB_RECURSE cold_sources CONFIGURE_DEPENDS analysis/compare/*.cpp base/output/*.cpp
  bench/compare/*.cpp bench/distributed/*.cpp bench/health/*.cpp bench/run/events.cpp
  bench/store/*.cpp render/*.cpp tune/*.cpp)
list(FILTER cold_sources EXCLUDE REGEX "render/chrome_trace/|render/json/page_data|tune/sandbox/")
list(REMOVE_ITEM core_sources ${cold_sources})
add_library(gpuscope_cold OBJECT ${cold_sources})
set_target_properties(gpuscope_cold PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(gpuscope_cold PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(gpuscope_cold
  PRIVATE fmt::fmt nlohmann_json::nlohmann_json simdutf::simdutf zlib-ng::zlib)
target_compile_options(gpuscope_cold PRIVATE -Og)
gpuscope_compile_by_folder(gpuscope_cold)

add_library(gpuscope_core SHARED ${core_sources} embedded.cpp $<TARGET_OBJECTS:gpuscope_cold>)
set_target_properties(gpuscope_core PROPERTIES OUTPUT_NAME gpuscope)
target_include_directories(gpuscope_core PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(gpuscope_core
  PUBLIC fmt::fmt nlohmann_json::nlohmann_json
  PRIVATE simdjson::simdjson simdutf::simdutf SQLite3::SQLite3 zlib-ng::zlib Threads::Threads
  gpuscope_libarchive ${DW_LIBRARY} ${ELF_LIBRARY} ${CMAKE_DL_LIBS})
# The linker has no other way to find what only the library itself links.
target_link_options(gpuscope_core INTERFACE
  "LINKER:-rpath-link,$<TARGET_FILE_DIR:simdjson::simdjson>")
# Parsing these takes longer than most of the files that include them.
target_precompile_headers(gpuscope_core PRIVATE
  <algorithm> <chrono> <cmath> <deque> <filesystem> <functional> <map> <memory> <optional> <set>
  <span> <variant> <vector> <fmt/format.h>)
gpuscope_compile_by_folder(gpuscope_core)
# Lets the compiler inline within the library, which a shared one otherwise forbids.
target_compile_options(gpuscope_core PRIVATE -fno-semantic-interposition)
# Nor may the program's own, less optimised copy of a template stand in for the library's.
target_link_options(gpuscope_core PRIVATE LINKER:-Bsymbolic-functions)
set_source_files_properties(gpu/nvml/card_watch.cpp gpu/nvml/nvml.cpp
  PROPERTIES SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS "-isystem;${NVML_INCLUDE_DIR}")
set_source_files_properties(analysis/operators/occupancy.cpp
  PROPERTIES SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS "-isystem;${CUPTI_INCLUDE_DIR}")
set_source_files_properties(base/version.cpp
  PROPERTIES COMPILE_DEFINITIONS GPUSCOPE_VERSION="${PROJECT_VERSION}")

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cpp)
# CLI11's functions are compiled once, in a file of their own, and not again for each command.
file(GLOB cli11_parts ${CLI11_INCLUDE_DIR}/CLI/impl/*.hpp)
list(TRANSFORM cli11_parts REPLACE "(.+)" "#include <\\1>\n")
list(JOIN cli11_parts "" cli11_parts)
file(CONFIGURE OUTPUT cli11.cpp CONTENT "#include <CLI/CLI.hpp>\n${cli11_parts}")
add_executable(gpuscope ${cli_sources} ${CMAKE_CURRENT_BINARY_DIR}/cli11.cpp)
target_compile_definitions(gpuscope PRIVATE CLI11_COMPILE)
target_compile_options(gpuscope PRIVATE -Og)
gpuscope_compile_by_folder(gpuscope)
target_link_libraries(gpuscope PRIVATE gpuscope_core CLI11::CLI11 Threads::Threads)

add_dependencies(product gpuscope)
install(TARGETS gpuscope gpuscope_core RUNTIME_DEPENDENCY_SET bundled
  RUNTIME DESTINATION bin LIBRARY DESTINATION ${GPUSCOPE_LIBRARY_DIR})

add_subdirectory(profiler/injection)
add_subdirectory(tune)
add_subdirectory(bench/backends/cpu)
if(GPUSCOPE_CUDA)
  add_subdirectory(bench/backends/cuda)
endif()
if(GPUSCOPE_CUDA12_COMPILER)
  gpuscope_add_cuda12_backend()
endif()
