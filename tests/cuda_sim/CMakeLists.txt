# A stand-in for NVIDIA's driver that interprets PTX. See README.md.
file(GLOB sources CONFIGURE_DEPENDS driver/*.cpp instructions/*.cpp machine/*.cpp ptx/*.cpp)
add_library(blockjit-cuda-sim SHARED ${sources})
set_target_properties(blockjit-cuda-sim PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/cuda_sim)
target_include_directories(blockjit-cuda-sim PUBLIC ${PROJECT_SOURCE_DIR})
target_include_directories(blockjit-cuda-sim SYSTEM PUBLIC ${BLOCKJIT_CUDA_INCLUDE_DIR})
target_compile_options(blockjit-cuda-sim PRIVATE
  -O2 "SHELL:-include ${CMAKE_CURRENT_SOURCE_DIR}/driver/exports.hpp")
# Its state outlives dlclose, as a real driver's does.
target_link_options(blockjit-cuda-sim PRIVATE LINKER:-z,nodelete)
