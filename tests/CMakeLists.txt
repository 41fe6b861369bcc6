find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)

file(GLOB sources CONFIGURE_DEPENDS *_test.cpp support/*.cpp)
list(FILTER sources EXCLUDE REGEX allocation_test)
add_executable(blockjit-tests ${sources})
target_link_libraries(blockjit-tests PRIVATE
  blockjit_static GTest::gmock_main rapidcheck nlohmann_json::nlohmann_json)
target_compile_definitions(blockjit-tests PRIVATE
  BLOCKJIT_SANITIZE="${BLOCKJIT_SANITIZE}" BLOCKJIT_LLVM_TOOLS="${LLVM_TOOLS_BINARY_DIR}")
add_dependencies(blockjit-tests blockjit_command run_layer)
# The tests' own code is not worth optimizing, but making their data is.
list(FILTER sources INCLUDE REGEX "_test.cpp$")
set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS -O0)
gtest_discover_tests(blockjit-tests DISCOVERY_MODE PRE_TEST)

# Sanitizers replace malloc themselves, and add libraries to what is installed.
if(NOT BLOCKJIT_SANITIZE)
  add_executable(blockjit-allocation-test allocation_test.cpp)
  target_link_libraries(blockjit-allocation-test PRIVATE blockjit::blockjit GTest::gtest_main)
  gtest_discover_tests(blockjit-allocation-test DISCOVERY_MODE PRE_TEST)

  add_library(late-load-plugin MODULE late_load/plugin.cpp)
  target_link_libraries(late-load-plugin PRIVATE blockjit::blockjit)
  add_executable(late-load-host late_load/host.cpp)
  target_link_libraries(late-load-host PRIVATE OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS})
  add_test(NAME OpenMp.AForkedChildMayLoadTheLibraryLate
    COMMAND late-load-host $<TARGET_FILE:late-load-plugin>)

  add_test(NAME Install.AnOutsideProjectBuildsTheExamples
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/install_test.sh ${PROJECT_BINARY_DIR} ${PROJECT_SOURCE_DIR}/examples)
  add_test(NAME Demo.Runs COMMAND blockjit-demo)
endif()

if(BLOCKJIT_HAS_CUDA AND BLOCKJIT_NVRTC_LIBRARY)
  add_subdirectory(cuda_sim)
endif()
