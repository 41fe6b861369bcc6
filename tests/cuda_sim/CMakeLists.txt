# A stand-in for NVIDIA's driver that interprets PTX. See README.md.
file(GLOB sources CONFIGURE_DEPENDS driver/*.cpp instructions/*.cpp machine/*.cpp ptx/*.cpp races/*.cpp)
add_library(blockjit-cuda-sim SHARED ${sources})
set_target_properties(blockjit-cuda-sim PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/cuda_sim)
target_include_directories(blockjit-cuda-sim PUBLIC ${PROJECT_SOURCE_DIR})
target_include_directories(blockjit-cuda-sim SYSTEM PUBLIC ${BLOCKJIT_CUDA_INCLUDE_DIR})
target_compile_options(blockjit-cuda-sim PRIVATE
  -O2 "SHELL:-include \"${CMAKE_CURRENT_SOURCE_DIR}/driver/exports.hpp\"")
# Its state outlives dlclose, as a real driver's does.
target_link_options(blockjit-cuda-sim PRIVATE LINKER:-z,nodelete)

file(GLOB sources CONFIGURE_DEPENDS tests/*.cpp)
add_executable(blockjit-cuda-sim-tests ${sources})
target_link_libraries(blockjit-cuda-sim-tests PRIVATE
  blockjit-cuda-sim ${BLOCKJIT_NVRTC_LIBRARY} GTest::gmock_main)
configure_as_tests(blockjit-cuda-sim-tests)
# An RPATH, unlike a RUNPATH, wins over a real driver on LD_LIBRARY_PATH.
target_link_options(blockjit-cuda-sim-tests PRIVATE LINKER:--disable-new-dtags)
gtest_discover_tests(blockjit-cuda-sim-tests DISCOVERY_MODE PRE_TEST)

set(BLOCKJIT_CUTLASS_INCLUDE_DIR "" CACHE STRING "Include directories for blockjit-cute-check")
if(BLOCKJIT_CUTLASS_INCLUDE_DIR)
  add_executable(blockjit-cute-check EXCLUDE_FROM_ALL cute_check.cpp)
  target_include_directories(blockjit-cute-check PRIVATE ${PROJECT_SOURCE_DIR})
  target_include_directories(blockjit-cute-check SYSTEM PRIVATE
    ${BLOCKJIT_CUTLASS_INCLUDE_DIR} ${BLOCKJIT_CUDA_INCLUDE_DIR} ${BLOCKJIT_CUDA_INCLUDE_DIR}/cccl)
endif()
