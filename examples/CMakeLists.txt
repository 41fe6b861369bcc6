# This folder also builds on its own, against an installed blockjit.
cmake_minimum_required(VERSION 3.25)
project(blockjit_examples LANGUAGES CXX)

if(NOT TARGET blockjit::blockjit)
  find_package(blockjit REQUIRED)
endif()

foreach(example first_gemm gpu_gemm nvfp4_layer own_template prewarm_model quantize_nvfp4 run_layer)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE blockjit::blockjit)
endforeach()
target_link_libraries(gpu_gemm PRIVATE ${CMAKE_DL_LIBS})
target_compile_definitions(own_template PRIVATE TEMPLATES="${CMAKE_CURRENT_SOURCE_DIR}/templates")
