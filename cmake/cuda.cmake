# CUDA needs only two headers to build: the driver and NVRTC are opened at run time. The tests take
# NVRTC's library too. BLOCKJIT_CUDA_ROOT may name a toolkit, or the nvidia/cu13 folder of the wheels.
option(BLOCKJIT_CUDA "Build the CUDA back end, if its headers are found" ON)
set(cuda_roots ${BLOCKJIT_CUDA_ROOT} ENV CUDA_HOME ENV CUDA_PATH ENV CONDA_PREFIX /usr/local/cuda /opt/cuda)
if(BLOCKJIT_CUDA)
  find_path(BLOCKJIT_CUDA_INCLUDE_DIR nvrtc.h
    HINTS ${cuda_roots} PATH_SUFFIXES include targets/x86_64-linux/include targets/sbsa-linux/include nvidia/cu13/include)
endif()
# The library falls back on this path. A wheel goes to other machines, and pip builds it in /tmp.
if(BLOCKJIT_CUDA AND NOT SKBUILD)
  find_library(BLOCKJIT_NVRTC_LIBRARY NAMES libnvrtc.so.13 libnvrtc.so.12
    HINTS ${cuda_roots} PATH_SUFFIXES lib64 lib)
endif()

add_library(blockjit_cuda INTERFACE)
if(BLOCKJIT_CUDA AND EXISTS ${BLOCKJIT_CUDA_INCLUDE_DIR}/cuda.h)
  set(BLOCKJIT_HAS_CUDA ON)
  target_include_directories(blockjit_cuda SYSTEM INTERFACE ${BLOCKJIT_CUDA_INCLUDE_DIR})
  target_link_libraries(blockjit_cuda INTERFACE ${CMAKE_DL_LIBS})
else()
  set(BLOCKJIT_HAS_CUDA OFF)
  message(NOTICE "CUDA is left out: BLOCKJIT_CUDA is off, or cuda.h and nvrtc.h were not found. "
    "'./run build' installs them, or set BLOCKJIT_CUDA_ROOT.")
endif()

# Drops from the list `variable` the sources that this build cannot use: NAME_absent.cpp if it has
# CUDA, and otherwise those that match `needing_cuda`.
function(choose_cuda_sources variable needing_cuda)
  if(BLOCKJIT_HAS_CUDA)
    list(FILTER ${variable} EXCLUDE REGEX "_absent\\.cpp$")
  else()
    list(FILTER ${variable} EXCLUDE REGEX "${needing_cuda}")
  endif()
  set(${variable} ${${variable}} PARENT_SCOPE)
endfunction()
