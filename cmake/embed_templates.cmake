# Writes OUTPUT, a source file that holds the bytes of each file in TEMPLATES. It knows each by its
# path from the one of ROOTS that it lies in, as in "cuda/tma.cuh".
set(cases "")
foreach(template IN LISTS TEMPLATES)
  foreach(root IN LISTS ROOTS)
    cmake_path(IS_PREFIX root ${template} is_in_root)
    if(is_in_root)
      cmake_path(RELATIVE_PATH template BASE_DIRECTORY ${root} OUTPUT_VARIABLE path)
    endif()
  endforeach()
  file(READ ${template} bytes HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${bytes}")
  string(APPEND cases "  if (path == \"${path}\") return \"${bytes}\"sv;\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"codegen/templates.hpp\"
using namespace std::literals;
std::optional<std::string_view> blockjit::find_embedded_template(std::string_view path) {
${cases}  return std::nullopt;
}
")
