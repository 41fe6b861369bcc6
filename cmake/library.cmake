# What users link. It exports the public API alone.
add_library(blockjit SHARED)
add_library(blockjit::blockjit ALIAS blockjit)
target_link_libraries(blockjit PRIVATE blockjit_codegen blockjit_runtime blockjit_models)
target_compile_features(blockjit PUBLIC cxx_std_20)
target_include_directories(blockjit PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/codegen/include>
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/runtime/include>
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/models/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_options(blockjit PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
# Compatibility is at source level, so the SONAME holds the whole version.
set_target_properties(blockjit PROPERTIES
  SOVERSION ${PROJECT_VERSION}
  LINK_DEPENDS ${PROJECT_SOURCE_DIR}/cmake/exports.map)

# What the tools and tests link: the same objects with their internals.
add_library(blockjit_static STATIC)
target_link_libraries(blockjit_static PUBLIC blockjit_codegen blockjit_runtime blockjit_models)
