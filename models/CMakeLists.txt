file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(blockjit_models OBJECT ${sources})
target_include_directories(blockjit_models PUBLIC include ${PROJECT_SOURCE_DIR}/runtime/include)
target_include_directories(blockjit_models SYSTEM PRIVATE ${RAPIDJSON_INCLUDE_DIR})
target_link_libraries(blockjit_models PUBLIC blockjit_internal PRIVATE nlohmann_json::nlohmann_json)
precompile_headers(blockjit_models <fmt/ranges.h> <nlohmann/json.hpp>)
# Clang warns of a loop that it cannot vectorize, as under a sanitizer.
set_source_files_properties(convert/quantize_layer.cpp PROPERTIES
  COMPILE_OPTIONS "-fopenmp-simd;-Wno-pass-failed" SKIP_PRECOMPILE_HEADERS ON)
# RapidJSON 1.1 adds to a null pointer to see whether its writer's empty stack must grow.
if(BLOCKJIT_SANITIZE)
  set_source_files_properties(checkpoint/json_text.cpp PROPERTIES
    COMPILE_OPTIONS -fno-sanitize=pointer-overflow SKIP_PRECOMPILE_HEADERS ON)
endif()
