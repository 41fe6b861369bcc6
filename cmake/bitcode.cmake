# The CPU's templates, compiled to bitcode. Only the Clang and the `opt` of the LLVM that we link are
# sure to write bitcode that it can read.
find_program(BLOCKJIT_CLANG clang HINTS ${LLVM_TOOLS_BINARY_DIR} NO_DEFAULT_PATH)
find_program(BLOCKJIT_OPT opt HINTS ${LLVM_TOOLS_BINARY_DIR} NO_DEFAULT_PATH)
if(NOT BLOCKJIT_CLANG OR NOT BLOCKJIT_OPT)
  message(FATAL_ERROR "blockjit needs clang and opt ${LLVM_VERSION_MAJOR} in ${LLVM_TOOLS_BINARY_DIR}. "
    "Run './run deps', or set BLOCKJIT_CLANG and BLOCKJIT_OPT.")
endif()

# Makes FOLDER/NAME.bc from each templates/cpu/NAME.cpp, and sets `variable` to their paths. For
# AArch64 it also makes FOLDER/arm_NAME.bc from each templates/arm/NAME.cpp.
function(add_bitcode variable folder architecture)
  set(templates ${PROJECT_SOURCE_DIR}/templates)
  file(GLOB sources CONFIGURE_DEPENDS ${templates}/cpu/*.cpp)
  file(GLOB headers CONFIGURE_DEPENDS ${templates}/cpu/*.hpp ${templates}/common/*.hpp)
  if(architecture STREQUAL aarch64)
    file(GLOB arm_sources CONFIGURE_DEPENDS ${templates}/arm/*.cpp)
    file(GLOB arm_headers CONFIGURE_DEPENDS ${templates}/arm/*.hpp)
  endif()
  # Only the tidying that does not depend on a spec is done now, so that each compile at run time is
  # spared it. Just trivial functions are inlined: see codegen/llvm/specialize.hpp.
  set(tidy "function(sroa,early-cse,simplifycfg)")
  set(passes "internalize,${tidy},cgscc(inline,argpromotion,${tidy}),globaldce,function(loop(loop-rotate)),${tidy}")
  file(MAKE_DIRECTORY ${folder})
  set(outputs)
  foreach(source IN LISTS sources arm_sources)
    cmake_path(GET source STEM name)
    # The bitcode holds its source's path, which must not depend on the checkout's.
    cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${templates}/cpu OUTPUT_VARIABLE relative)
    set(own_headers)
    if(source IN_LIST arm_sources)
      set(name arm_${name})
      set(own_headers ${arm_headers})
    endif()
    add_custom_command(
      OUTPUT ${folder}/${name}.bc
      COMMAND ${BLOCKJIT_CLANG} @compile_flags.txt --target=${architecture}-unknown-linux-gnu
              $<IF:$<BOOL:${BLOCKJIT_WERROR}>,-Werror,-Wno-error> -O2 -Xclang -disable-llvm-passes -emit-llvm
              -c ${relative} -o ${folder}/${name}.clang.bc
      # The stages are the functions whose names are not mangled.
      COMMAND ${BLOCKJIT_OPT} -passes=${passes} "-internalize-public-api-list=[!_]*" -inline-threshold=20
              ${folder}/${name}.clang.bc -o ${folder}/${name}.bc
      DEPENDS ${source} ${headers} ${own_headers} ${templates}/cpu/compile_flags.txt
      WORKING_DIRECTORY ${templates}/cpu
      VERBATIM)
    list(APPEND outputs ${folder}/${name}.bc)
  endforeach()
  set(${variable} ${outputs} PARENT_SCOPE)
endfunction()
