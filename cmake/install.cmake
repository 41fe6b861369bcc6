include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/blockjit)

install(TARGETS blockjit EXPORT blockjit)
install(TARGETS blockjit_command)
install(DIRECTORY codegen/include/ runtime/include/ models/include/ TYPE INCLUDE)
# The headers for users' templates, to read. The library compiles with copies that it holds itself.
install(DIRECTORY templates/ DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/blockjit/templates
  FILES_MATCHING PATTERN *.hpp PATTERN elements.cuh)
install(EXPORT blockjit NAMESPACE blockjit:: FILE blockjitConfig.cmake DESTINATION ${package_dir})
# A program keeps compiling against every later release.
write_basic_package_version_file(blockjitConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/blockjitConfigVersion.cmake DESTINATION ${package_dir})
