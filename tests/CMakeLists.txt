find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)

set_source_files_properties(threading_test.cpp work_split_test.cpp PROPERTIES COMPILE_OPTIONS ${OpenMP_CXX_FLAGS} SKIP_PRECOMPILE_HEADERS ON)

file(GLOB sources CONFIGURE_DEPENDS support/*.cpp)
add_library(blockjit_test_support STATIC ${sources})
target_link_libraries(blockjit_test_support PUBLIC
  blockjit_static GTest::gmock rapidcheck nlohmann_json::nlohmann_json)
target_compile_definitions(blockjit_test_support PUBLIC BLOCKJIT_SANITIZE="${BLOCKJIT_SANITIZE}")

# The cases that every device must pass.
file(GLOB sources CONFIGURE_DEPENDS conformance/*.cpp)
add_library(blockjit_conformance OBJECT ${sources})
target_link_libraries(blockjit_conformance PUBLIC blockjit_test_support)
configure_as_tests(blockjit_conformance)

file(GLOB sources CONFIGURE_DEPENDS *.cpp checkpoint/*.cpp deployment/*_test.cpp)
list(FILTER sources EXCLUDE REGEX "/cuda_[a-z]+_test\\.cpp$")
add_executable(blockjit-tests ${sources})
target_link_libraries(blockjit-tests PRIVATE blockjit_conformance GTest::gmock_main)
configure_as_tests(blockjit-tests checkpoint/fixture.cpp)
target_precompile_headers(blockjit-tests PRIVATE <fmt/format.h> <nlohmann/json.hpp>)
set_property(SOURCE llvm_test.cpp PROPERTY COMPILE_DEFINITIONS
  BLOCKJIT_LLVM_TOOLS="${LLVM_TOOLS_BINARY_DIR}")
set_property(SOURCE cuda_setup_test.cpp deployment/prewarm_test.cpp PROPERTY COMPILE_DEFINITIONS
  BLOCKJIT_NVRTC_LIBRARY="${BLOCKJIT_NVRTC_LIBRARY}")
set_property(SOURCE deployment/released_test.cpp folders_test.cpp gpu/template_test.cpp PROPERTY COMPILE_DEFINITIONS
  BLOCKJIT_SOURCE="${PROJECT_SOURCE_DIR}")
add_executable(test-engine deployment/engine.cpp)
target_link_libraries(test-engine PRIVATE blockjit::blockjit)
add_library(fault-shim MODULE deployment/fault_shim.cpp)
target_link_libraries(fault-shim PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(blockjit-tests blockjit_command fault-shim nvfp4_layer own_template run_layer test-engine)
# Tests run side by side, and threads that spin would take the cores of those they wait for.
gtest_discover_tests(blockjit-tests DISCOVERY_MODE PRE_TEST
  PROPERTIES ENVIRONMENT OMP_WAIT_POLICY=passive)

add_subdirectory(tsan)
add_subdirectory(fuzz)

if(BLOCKJIT_HAS_CUDA AND BLOCKJIT_NVRTC_LIBRARY)
  add_subdirectory(cuda_sim)
  add_library(old-nvrtc MODULE gpu/old_nvrtc.cpp)
  target_sources(blockjit-tests PRIVATE cuda_blackwell_test.cpp cuda_code_test.cpp cuda_occupancy_test.cpp cuda_plan_test.cpp
    cuda_setup_test.cpp)
  add_dependencies(blockjit-tests blockjit-cuda-sim gpu_gemm old-nvrtc)

  file(GLOB sources CONFIGURE_DEPENDS gpu/*_test.cpp)
  add_executable(blockjit-gpu-tests ${sources} gpu/gpu_places.cpp gpu/mirror.cpp)
  target_link_libraries(blockjit-gpu-tests PRIVATE blockjit_conformance blockjit_cuda)
  configure_as_tests(blockjit-gpu-tests gpu/mirror.cpp)
  add_dependencies(blockjit-gpu-tests blockjit_command blockjit-cuda-sim)
  if(BLOCKJIT_HAS_CUBLASLT)
    add_library(stand-in-cublaslt SHARED gpu/stand_in_cublaslt.cpp)
    # This gives it the file names of both major versions, since the command asks for its header's.
    set_target_properties(stand-in-cublaslt PROPERTIES OUTPUT_NAME cublasLt VERSION 13 SOVERSION 12
      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/stand_in_cublaslt)
    target_include_directories(stand-in-cublaslt SYSTEM PRIVATE ${BLOCKJIT_CUBLASLT_INCLUDE_DIR})
    target_link_libraries(stand-in-cublaslt PRIVATE blockjit-cuda-sim)
    add_dependencies(blockjit-gpu-tests stand-in-cublaslt)
  endif()
  # sm_80 has no FP8 instruction, sm_90 has wgmma, and sm_120 has all the rest.
  set_property(TARGET blockjit-gpu-tests PROPERTY CROSSCOMPILING_EMULATOR ${CMAKE_COMMAND} -E env
    LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/cuda_sim CUDA_SIM_DEVICES=80,90,120)
  gtest_discover_tests(blockjit-gpu-tests DISCOVERY_MODE PRE_TEST TEST_PREFIX Simulated/ TEST_FILTER -*Sm100*)
  # The tests of the GEMM that uses tensor memory have a card to themselves.
  foreach(suite Sm100Gemm Sm100Stacks Sm100Tuning PlantedSm100Fault)
    add_test(NAME Simulated/${suite} COMMAND ${CMAKE_COMMAND} -E env LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/cuda_sim
      CUDA_SIM_DEVICES=100 $<TARGET_FILE:blockjit-gpu-tests> --gtest_filter=*${suite}*)
    set_tests_properties(Simulated/${suite} PROPERTIES FAIL_REGULAR_EXPRESSION "PASSED  . 0 tests")
  endforeach()
  add_test(NAME Simulated/OtherCards.PassTheConformanceCases CONFIGURATIONS full
    COMMAND ${CMAKE_COMMAND} -E env --unset=BLOCKJIT_TEST_FULL LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/cuda_sim
      CUDA_SIM_DEVICES=89,100 $<TARGET_FILE:blockjit-gpu-tests> --gtest_filter=-*Sm100*)
  add_test(NAME RealGpus.PassEveryTest COMMAND $<TARGET_FILE:blockjit-gpu-tests>)
  set_tests_properties(RealGpus.PassEveryTest PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 7200)
endif()

# Sanitizers replace malloc themselves, and add libraries to what is installed.
if(NOT BLOCKJIT_SANITIZE)
  if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
    add_subdirectory(emulator)
  endif()

  add_executable(blockjit-allocation-test allocation/counter.cpp allocation/cpu_test.cpp)
  target_link_libraries(blockjit-allocation-test PRIVATE blockjit::blockjit GTest::gtest_main)
  target_compile_options(blockjit-allocation-test PRIVATE -O0)
  target_include_directories(blockjit-allocation-test PRIVATE ${PROJECT_SOURCE_DIR})
  set_property(SOURCE allocation/cpu_test.cpp PROPERTY COMPILE_DEFINITIONS BLOCKJIT_SOURCE="${PROJECT_SOURCE_DIR}")
  if(TARGET blockjit-cuda-sim)
    target_sources(blockjit-allocation-test PRIVATE allocation/gpu_test.cpp)
    target_link_libraries(blockjit-allocation-test PRIVATE blockjit-cuda-sim)
    target_link_options(blockjit-allocation-test PRIVATE LINKER:--disable-new-dtags)
  endif()
  gtest_discover_tests(blockjit-allocation-test DISCOVERY_MODE PRE_TEST)

  add_library(late-load-plugin MODULE late_load/plugin.cpp)
  target_link_libraries(late-load-plugin PRIVATE blockjit::blockjit)
  add_executable(late-load-host late_load/host.cpp)
  target_link_libraries(late-load-host PRIVATE OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS})
  add_test(NAME OpenMp.AForkedChildMayLoadTheLibraryLate
    COMMAND late-load-host $<TARGET_FILE:late-load-plugin>)

  add_executable(released-api-1 released/api_1.cpp)
  target_link_libraries(released-api-1 PRIVATE blockjit::blockjit)
  target_compile_options(released-api-1 PRIVATE -O0)
  add_test(NAME Released.TheFirstReleasesProgramWorks COMMAND sh -c
    [[work=$(mktemp -d); trap 'rm -rf "$work"' EXIT; BLOCKJIT_CACHE_DIR=$work/cache "$0" "$(mktemp -d -p "$work")"]]
    $<TARGET_FILE:released-api-1>)
  add_test(NAME Install.OutsideProgramsWork
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/install_test.sh ${PROJECT_BINARY_DIR} ${PROJECT_SOURCE_DIR}/examples)
  add_test(NAME Demo.Runs COMMAND blockjit-demo)
endif()
