file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp *.hpp)
file(GLOB_RECURSE templates CONFIGURE_DEPENDS ../templates/*.[ch]pp ../templates/*.cuh ../templates/*.txt)
list(APPEND templates ${PROJECT_SOURCE_DIR}/cmake/bitcode.cmake)
# LLVM takes its templates as bitcode. NVRTC and users' templates take text.
# Either kind of host makes code for both architectures.
foreach(architecture x86_64 aarch64)
  add_bitcode(bitcode ${CMAKE_CURRENT_BINARY_DIR}/${architecture} ${architecture})
  list(APPEND embedded ${bitcode})
endforeach()
file(GLOB_RECURSE texts CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/templates/*.hpp ${PROJECT_SOURCE_DIR}/templates/*.cuh)
list(APPEND embedded ${texts})

add_custom_command(
  OUTPUT generator_hash.cpp
  COMMAND ${CMAKE_COMMAND} "-DSOURCES=${sources};${templates}"
          -DOUTPUT=generator_hash.cpp -P ${PROJECT_SOURCE_DIR}/cmake/generator_hash.cmake
  DEPENDS ${sources} ${templates} ${PROJECT_SOURCE_DIR}/cmake/generator_hash.cmake
  VERBATIM)
add_custom_command(
  OUTPUT templates.cpp
  COMMAND ${CMAKE_COMMAND} "-DTEMPLATES=${embedded}" "-DROOTS=${PROJECT_SOURCE_DIR}/templates;${CMAKE_CURRENT_BINARY_DIR}"
          -DOUTPUT=templates.cpp -P ${PROJECT_SOURCE_DIR}/cmake/embed_templates.cmake
  DEPENDS ${embedded} ${PROJECT_SOURCE_DIR}/cmake/embed_templates.cmake
  VERBATIM)

choose_cuda_sources(sources "/nvrtc(_search)?\\.cpp$")
if(EXISTS ${XBYAK_INCLUDE_DIR}/xbyak/xbyak.h)
  list(FILTER sources EXCLUDE REGEX "/x86/without_xbyak\\.cpp$")
  set(xbyak_header <xbyak/xbyak.h>)
else()
  list(FILTER sources EXCLUDE REGEX "/codegen/x86/[^/]+$")
  list(APPEND sources x86/serves.cpp x86/without_xbyak.cpp)
endif()
add_library(blockjit_codegen OBJECT ${sources} generator_hash.cpp templates.cpp)
target_link_libraries(blockjit_codegen PUBLIC blockjit_internal blockjit_llvm blockjit_cuda)
if(xbyak_header)
  target_include_directories(blockjit_codegen SYSTEM PRIVATE ${XBYAK_INCLUDE_DIR})
  # With the second, it writes code for x86-64 on any host.
  target_compile_definitions(blockjit_codegen PRIVATE XBYAK_NO_OP_NAMES XBYAK64_GCC=)
endif()
precompile_headers(blockjit_codegen <fmt/ranges.h> ${xbyak_header})
set_source_files_properties(cuda/nvrtc_search.cpp PROPERTIES COMPILE_DEFINITIONS
  "BLOCKJIT_NVRTC_LIBRARY=\"$<$<BOOL:${BLOCKJIT_NVRTC_LIBRARY}>:${BLOCKJIT_NVRTC_LIBRARY}>\"")
