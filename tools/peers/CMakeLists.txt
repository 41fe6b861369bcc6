# './run peers' gets both libraries into .deps. Otherwise put their prefixes in CMAKE_PREFIX_PATH.
find_path(GGML_INCLUDE_DIR ggml-cpu.h REQUIRED)
find_library(GGML_BASE_LIBRARY ggml-base REQUIRED)
find_library(GGML_CPU_LIBRARY ggml-cpu REQUIRED)
find_path(DNNL_INCLUDE_DIR oneapi/dnnl/dnnl.hpp REQUIRED)
find_library(DNNL_LIBRARY dnnl REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(blockjit-peers ${sources})
target_include_directories(blockjit-peers SYSTEM PRIVATE ${GGML_INCLUDE_DIR} ${DNNL_INCLUDE_DIR})
target_compile_definitions(blockjit-peers PRIVATE BLOCKJIT_PEER_SCRIPTS="${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(blockjit-peers PRIVATE
  blockjit_static CLI11::CLI11 OpenMP::OpenMP_CXX
  ${GGML_CPU_LIBRARY} ${GGML_BASE_LIBRARY} ${DNNL_LIBRARY})
# conda-forge's oneDNN needs the newer C++ and OpenMP runtimes beside it. An RPATH gives them to the
# whole process, so every contender shares one pool of threads.
cmake_path(GET GGML_CPU_LIBRARY PARENT_PATH ggml_dir)
cmake_path(GET DNNL_LIBRARY PARENT_PATH dnnl_dir)
set_target_properties(blockjit-peers PROPERTIES SKIP_BUILD_RPATH ON)
target_link_options(blockjit-peers PRIVATE
  LINKER:-rpath,${ggml_dir}:${dnnl_dir},--disable-new-dtags,--allow-shlib-undefined)
