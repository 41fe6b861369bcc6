file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp *.hpp)

add_custom_command(
  OUTPUT generator_hash.cpp
  COMMAND ${CMAKE_COMMAND} "-DSOURCES=${sources}" -DOUTPUT=generator_hash.cpp
          -P ${PROJECT_SOURCE_DIR}/cmake/generator_hash.cmake
  DEPENDS ${sources} ${PROJECT_SOURCE_DIR}/cmake/generator_hash.cmake
  VERBATIM)

add_library(blockjit_codegen OBJECT ${sources} generator_hash.cpp)
target_link_libraries(blockjit_codegen PUBLIC blockjit_internal PRIVATE xbyak::xbyak)
target_compile_definitions(blockjit_codegen PRIVATE XBYAK_NO_OP_NAMES)
