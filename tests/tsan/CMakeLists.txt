# The suites Threading and DiskCache under ThreadSanitizer, for `./run tsan`.
#
# Only the parts of the runtime that hold shared state are compiled again. The rest comes from the
# ordinary build, unless that is sanitized itself. It takes the sources of a build without CUDA, and
# so also shows that those compile and link.
set(root ${PROJECT_SOURCE_DIR})
file(GLOB sources CONFIGURE_DEPENDS ${root}/runtime/*.cpp ${root}/runtime/base/*.cpp ${root}/runtime/cache/*.cpp
  ${root}/runtime/call/*.cpp ${root}/runtime/cpu/*.cpp ${root}/runtime/ops/*/call.cpp ${root}/*/*/*_absent.cpp)
list(FILTER sources EXCLUDE REGEX "/tools/[^/]+/[^/]+$")

file(GLOB tests CONFIGURE_DEPENDS ../*_test.cpp ../deployment/*_test.cpp ../checkpoint/*_test.cpp)
foreach(file IN LISTS tests)
  file(STRINGS ${file} found REGEX "^TEST(_F)?\\((Threading|DiskCache),")
  if(found)
    list(APPEND sources ${file})
  endif()
endforeach()

add_executable(blockjit-thread-tests EXCLUDE_FROM_ALL ${sources} ../cpu_invoke.cpp ../cpu_places.cpp ../support/gemm_case.cpp)
target_link_libraries(blockjit-thread-tests PRIVATE blockjit_test_support blockjit_llvm GTest::gmock_main OpenMP::OpenMP_CXX)
target_compile_definitions(blockjit-thread-tests PRIVATE BLOCKJIT_LLVM_TOOLS="")
target_compile_options(blockjit-thread-tests PRIVATE -fsanitize=thread -g1)
target_link_options(blockjit-thread-tests PRIVATE -fsanitize=thread)
configure_as_tests(blockjit-thread-tests)
target_precompile_headers(blockjit-thread-tests PRIVATE <fmt/ranges.h>)
# Otherwise clang-tidy would check each of these sources twice.
set_target_properties(blockjit-thread-tests PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
