file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
choose_cuda_sources(sources "/(cuda/(driver|gpu|memory|module|tensor_maps)|gpu_stream)\\.cpp$")
# The ceilings must be real ones in any build type.
set_source_files_properties(measure/roofline.cpp PROPERTIES COMPILE_OPTIONS -O3 SKIP_PRECOMPILE_HEADERS ON)
add_library(blockjit_runtime OBJECT ${sources})
target_include_directories(blockjit_runtime PUBLIC include)
target_link_libraries(blockjit_runtime
  PUBLIC blockjit_internal
  PRIVATE blockjit_llvm blockjit_cuda nlohmann_json::nlohmann_json OpenMP::OpenMP_CXX Threads::Threads)
precompile_headers(blockjit_runtime <fstream> <mutex> <random> <fmt/ranges.h>)
# Each call zeroes a few small structs. GCC would use `rep stos`, which on Zen takes longer to start
# than all of a call's checks take to run.
if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
  target_compile_options(blockjit_runtime PRIVATE
    "$<$<CXX_COMPILER_ID:GNU>:-mmemset-strategy=vector_loop:512:noalign$<COMMA>libcall:-1:noalign>")
endif()
