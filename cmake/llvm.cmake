# LLVM, linked statically: hosts such as Triton hold other LLVMs, and the shared one is slow to load.
enable_language(C)  # For LLVM's own checks.
if(NOT LLVM_DIR)
  find_program(LLVM_CONFIG NAMES llvm-config-19 llvm-config-20 llvm-config)
  if(LLVM_CONFIG)
    execute_process(COMMAND ${LLVM_CONFIG} --cmakedir
      OUTPUT_VARIABLE llvm_hint OUTPUT_STRIP_TRAILING_WHITESPACE)
  endif()
endif()
set(ZLIB_USE_STATIC_LIBS ON)
find_package(LLVM CONFIG HINTS ${llvm_hint})
if(NOT LLVM_FOUND OR LLVM_VERSION_MAJOR LESS 19)
  message(FATAL_ERROR "blockjit needs LLVM 19 or newer, and found '${LLVM_VERSION}'. "
    "Run './run deps', or set LLVM_DIR to the output of 'llvm-config --cmakedir'.")
endif()

# What we use of LLVM calls no solver, and would otherwise need zstd's shared library.
get_target_property(support_needs LLVMSupport INTERFACE_LINK_LIBRARIES)
list(FILTER support_needs EXCLUDE REGEX "z3")
if(support_needs MATCHES zstd)
  find_library(ZSTD_ARCHIVE libzstd.a REQUIRED)
  list(TRANSFORM support_needs REPLACE "^zstd::.*" ${ZSTD_ARCHIVE})
endif()
set_target_properties(LLVMSupport PROPERTIES INTERFACE_LINK_LIBRARIES "${support_needs}")

llvm_map_components_to_libnames(llvm_libraries BitReader OrcJIT
  X86CodeGen X86Disassembler AArch64CodeGen AArch64Disassembler)
add_library(blockjit_llvm INTERFACE)
target_include_directories(blockjit_llvm SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS})
target_link_libraries(blockjit_llvm INTERFACE ${llvm_libraries})
target_link_options(blockjit_llvm INTERFACE LINKER:--gc-sections)
# Clang's sanitizers are static libraries too, and their malloc must not be hidden.
if(NOT BLOCKJIT_SANITIZE MATCHES fuzzer)
  target_link_options(blockjit_llvm INTERFACE LINKER:--exclude-libs,ALL)
endif()
