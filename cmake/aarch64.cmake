# Cross-compiles for AArch64 with Debian's toolchain, as './run aarch64' does. BLOCKJIT_ARM64_ROOT is
# a folder of unpacked arm64 packages.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -L /usr/aarch64-linux-gnu)

list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES BLOCKJIT_ARM64_ROOT)
set(CMAKE_FIND_ROOT_PATH ${BLOCKJIT_ARM64_ROOT} ${BLOCKJIT_CUDA_ROOT})
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
foreach(kind INCLUDE LIBRARY PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
endforeach()
set(LLVM_DIR ${BLOCKJIT_ARM64_ROOT}/usr/lib/llvm-19/lib/cmake/llvm)

# These run while building, so they are the host's.
set(BLOCKJIT_CLANG /usr/lib/llvm-19/bin/clang CACHE FILEPATH "")
set(BLOCKJIT_OPT /usr/lib/llvm-19/bin/opt CACHE FILEPATH "")
