find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

# It sees only the public headers, and holds the library whole, so there is none to find at run time.
file(GLOB sources CONFIGURE_DEPENDS bindings/*.cpp)
nanobind_add_module(blockjit_python STABLE_ABI NB_STATIC NB_SUPPRESS_WARNINGS NB_DOMAIN blockjit ${sources})
target_include_directories(blockjit_python PRIVATE
  $<TARGET_PROPERTY:blockjit,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(blockjit_python PRIVATE $<LINK_ONLY:blockjit_static>)
target_link_options(blockjit_python PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(blockjit_python PROPERTIES OUTPUT_NAME _core)

if(SKBUILD)
  install(TARGETS blockjit_python LIBRARY DESTINATION blockjit COMPONENT python)
  install(TARGETS blockjit_command RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
endif()
