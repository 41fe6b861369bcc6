# './run peers' gets both libraries into .deps. Otherwise put their prefixes in CMAKE_PREFIX_PATH.
find_path(GGML_INCLUDE_DIR ggml-cpu.h REQUIRED)
find_library(GGML_BASE_LIBRARY ggml-base REQUIRED)
find_library(GGML_CPU_LIBRARY ggml-cpu REQUIRED)
find_path(DNNL_INCLUDE_DIR oneapi/dnnl/dnnl.hpp REQUIRED)
find_library(DNNL_LIBRARY dnnl REQUIRED)

add_executable(blockjit-peers main.cpp report.cpp ggml_peer.cpp onednn_peer.cpp)
target_include_directories(blockjit-peers SYSTEM PRIVATE ${GGML_INCLUDE_DIR} ${DNNL_INCLUDE_DIR})
target_link_libraries(blockjit-peers PRIVATE
  blockjit_measure CLI11::CLI11 OpenMP::OpenMP_CXX
  ${GGML_CPU_LIBRARY} ${GGML_BASE_LIBRARY} ${DNNL_LIBRARY})
# conda-forge's oneDNN needs the newer C++ runtime beside it, which an RPATH gives the whole process.
target_link_options(blockjit-peers PRIVATE LINKER:--allow-shlib-undefined LINKER:--disable-new-dtags)
