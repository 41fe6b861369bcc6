file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp *.hpp)
file(GLOB templates CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/templates/llvm/*.ll
  ${PROJECT_SOURCE_DIR}/templates/cuda/*.cuh)

add_custom_command(
  OUTPUT generator_hash.cpp
  COMMAND ${CMAKE_COMMAND} "-DSOURCES=${sources};${templates}" -DARCH=${CMAKE_SYSTEM_PROCESSOR}
          -DOUTPUT=generator_hash.cpp -P ${PROJECT_SOURCE_DIR}/cmake/generator_hash.cmake
  DEPENDS ${sources} ${templates} ${PROJECT_SOURCE_DIR}/cmake/generator_hash.cmake
  VERBATIM)
add_custom_command(
  OUTPUT templates.cpp
  COMMAND ${CMAKE_COMMAND} "-DTEMPLATES=${templates}" -DROOT=${PROJECT_SOURCE_DIR}/templates
          -DOUTPUT=templates.cpp -P ${PROJECT_SOURCE_DIR}/cmake/embed_templates.cmake
  DEPENDS ${templates} ${PROJECT_SOURCE_DIR}/cmake/embed_templates.cmake
  VERBATIM)

choose_cuda_sources(sources "/nvrtc(_search)?\\.cpp$")
add_library(blockjit_codegen OBJECT ${sources} generator_hash.cpp templates.cpp)
target_link_libraries(blockjit_codegen PUBLIC blockjit_internal blockjit_llvm blockjit_cuda PRIVATE xbyak::xbyak)
target_compile_definitions(blockjit_codegen PRIVATE XBYAK_NO_OP_NAMES)
set_source_files_properties(cuda/nvrtc_search.cpp PROPERTIES COMPILE_DEFINITIONS
  "BLOCKJIT_NVRTC_LIBRARY=\"$<$<BOOL:${BLOCKJIT_NVRTC_LIBRARY}>:${BLOCKJIT_NVRTC_LIBRARY}>\"")
