# Reading the standard library's headers is about half of the time that most of our files take to
# compile. `./run lint` works without this, so it catches a file that lacks an include of its own.
function(precompile_headers target)
  target_precompile_headers(${target} PRIVATE
    <algorithm> <array> <cmath> <filesystem> <functional> <map> <memory> <optional> <set> <span> <string> <variant>
    <vector> ${ARGN})
  # GCC forgets the pragmas with which precompiled libraries turn off these false alarms in their own code.
  target_compile_options(${target} PRIVATE "$<$<CXX_COMPILER_ID:GNU>:-Wno-array-bounds;-Wno-stringop-overflow>")
endfunction()

# A test's own code is not worth optimizing. Any files that are, such as those that make data,
# follow the target's name.
function(configure_as_tests target)
  target_compile_options(${target} PRIVATE -O0)
  precompile_headers(${target} <fstream> <random> <thread> <gmock/gmock.h>)
  if(ARGN AND NOT BLOCKJIT_SANITIZE)
    set_source_files_properties(${ARGN} PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)
  endif()
endfunction()
