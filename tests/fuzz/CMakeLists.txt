# './run fuzz' builds these with Clang. Any other build only has their compile commands.
foreach(parser checkpoint safetensors spec)
  add_executable(fuzz-${parser} EXCLUDE_FROM_ALL ${parser}.cpp)
  target_link_libraries(fuzz-${parser} PRIVATE blockjit_static)
  target_link_options(fuzz-${parser} PRIVATE -fsanitize=fuzzer)
endforeach()
