# Every dependency is a system package. './run deps' installs them on Debian.
# LLVM comes first, since its error says so.
include(${CMAKE_CURRENT_LIST_DIR}/llvm.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/bitcode.cmake)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(Threads REQUIRED)
# An Arm host needs xbyak only to prewarm GEMMs for x86 CPUs.
find_path(XBYAK_INCLUDE_DIR xbyak/xbyak.h)
if(NOT EXISTS ${XBYAK_INCLUDE_DIR}/xbyak/xbyak.h AND NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
  message(FATAL_ERROR "blockjit needs xbyak's headers. Run './run deps', or set XBYAK_INCLUDE_DIR.")
endif()
find_package(nlohmann_json REQUIRED)
include(${CMAKE_CURRENT_LIST_DIR}/cuda.cmake)
find_path(FMT_INCLUDE_DIR fmt/format-inl.h REQUIRED)
find_path(RAPIDJSON_INCLUDE_DIR rapidjson/reader.h REQUIRED)
find_path(SPDLOG_INCLUDE_DIR spdlog/spdlog.h REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

# What all of our own code is compiled with. fmt, spdlog and xxHash are compiled in from their
# headers, so that the library needs only the C, C++ and OpenMP runtimes.
add_library(blockjit_internal INTERFACE)
target_include_directories(blockjit_internal INTERFACE
  ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/codegen/include)
target_include_directories(blockjit_internal SYSTEM INTERFACE
  ${FMT_INCLUDE_DIR} ${SPDLOG_INCLUDE_DIR} ${XXHASH_INCLUDE_DIR})
target_compile_definitions(blockjit_internal INTERFACE SPDLOG_FMT_EXTERNAL XXH_INLINE_ALL)
