find_package(CLI11 REQUIRED)
find_package(zydis REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS measure/*.cpp)
choose_cuda_sources(sources "/gpu_stream\\.cpp$")
# NVIDIA's wheels for NVRTC have no cuBLASLt, and toolkits before 12.9 lack its block scales.
if(BLOCKJIT_HAS_CUDA)
  include(CheckCXXSourceCompiles)
  set(CMAKE_REQUIRED_INCLUDES ${BLOCKJIT_CUDA_INCLUDE_DIR})
  check_cxx_source_compiles("#include <cublasLt.h>
    int main() { return CUBLASLT_MATMUL_MATRIX_SCALE_VEC128_32F; }" BLOCKJIT_HAS_CUBLASLT)
  unset(CMAKE_REQUIRED_INCLUDES)
endif()
list(FILTER sources EXCLUDE REGEX "/cublaslt(_absent)?\\.cpp$")
if(BLOCKJIT_HAS_CUDA AND BLOCKJIT_HAS_CUBLASLT)
  list(APPEND sources measure/cublaslt.cpp)
else()
  list(APPEND sources measure/cublaslt_absent.cpp)
endif()
add_library(blockjit_measure STATIC ${sources})
target_link_libraries(blockjit_measure PUBLIC blockjit_static PRIVATE blockjit_cuda)
# The ceilings must be real ones in any build type.
set_source_files_properties(measure/roofline.cpp PROPERTIES COMPILE_OPTIONS -O3)

file(GLOB sources CONFIGURE_DEPENDS cli/*.cpp)
add_executable(blockjit_command ${sources})
set_target_properties(blockjit_command PROPERTIES OUTPUT_NAME blockjit)
# Nothing here is timed, and optimizing CLI11 and the JSON library would double the build.
target_compile_options(blockjit_command PRIVATE -O0)
target_compile_definitions(blockjit_command PRIVATE BLOCKJIT_VERSION="${PROJECT_VERSION}")
target_link_libraries(blockjit_command PRIVATE
  blockjit_measure CLI11::CLI11 nlohmann_json::nlohmann_json Zydis::Zydis)

add_executable(blockjit-demo demo.cpp)
target_link_libraries(blockjit-demo PRIVATE blockjit_measure)

add_library(blockjit-bridge MODULE EXCLUDE_FROM_ALL pytorch/bridge.cpp)
target_link_libraries(blockjit-bridge PRIVATE blockjit_static)

if(BLOCKJIT_PEERS)
  add_subdirectory(peers)
endif()
