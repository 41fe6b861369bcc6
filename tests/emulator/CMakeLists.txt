# './run test' gets Bochs into .deps.
find_program(BLOCKJIT_BOCHS bochs HINTS ${PROJECT_SOURCE_DIR}/.deps/bochs NO_DEFAULT_PATH
  DOC "Bochs 3.0 or newer, with its debugger and the term display")
if(NOT BLOCKJIT_BOCHS)
  add_test(NAME Emulated.NeedsBochs COMMAND ${CMAKE_COMMAND} -E echo "Skipped, as BLOCKJIT_BOCHS is not set")
  set_tests_properties(Emulated.NeedsBochs PROPERTIES SKIP_REGULAR_EXPRESSION Skipped)
endif()

enable_language(ASM)
add_executable(blockjit-emulated-tests
  bochs.cpp emulated_hardware.cpp emulated_places.cpp guest.cpp monitor.S
  planted_fault_test.cpp ../cpu_invoke.cpp)
target_link_libraries(blockjit-emulated-tests PRIVATE blockjit_conformance)
set_source_files_properties(planted_fault_test.cpp PROPERTIES COMPILE_OPTIONS -O0)
set_property(SOURCE bochs.cpp PROPERTY COMPILE_DEFINITIONS BLOCKJIT_BOCHS="${BLOCKJIT_BOCHS}")
if(NOT BLOCKJIT_BOCHS)
  return()
endif()

add_test(NAME Emulated.PlantedFaultsAreCaught COMMAND blockjit-emulated-tests --gtest_filter=PlantedFault.*)
foreach(target avx512 avx512_bf16 amx)
  add_test(NAME Emulated/${target}.PassesTheConformanceCases
    COMMAND blockjit-emulated-tests --gtest_brief=1 --gtest_filter=-PlantedFault.*)
  set_tests_properties(Emulated/${target}.PassesTheConformanceCases PROPERTIES
    ENVIRONMENT BLOCKJIT_CPU_TARGET=${target} TIMEOUT 7200 COST 100)
endforeach()
# These have every variant that VNNI changes: those whose activations are FP4 or int8.
foreach(target avx2 avx512)
  add_test(NAME Emulated/${target}.PassesTheIntegerCasesWithVnni COMMAND blockjit-emulated-tests
    --gtest_brief=1 --gtest_filter=*Int8*:*PairOfFp4*:Formats/*/int8_*:Formats/*/nvfp4_*:Formats/*/mxfp4_*)
  set_tests_properties(Emulated/${target}.PassesTheIntegerCasesWithVnni PROPERTIES
    ENVIRONMENT "BLOCKJIT_CPU_TARGET=${target};BLOCKJIT_TEST_VNNI=1" TIMEOUT 7200)
endforeach()
