# Writes OUTPUT, a source file that holds the bytes of each file in TEMPLATES. It knows each by its
# folder and its name, as in "cuda/tma.cuh".
set(cases "")
foreach(template IN LISTS TEMPLATES)
  string(REGEX MATCH "[^/]+/[^/]+$" path "${template}")
  file(READ ${template} bytes HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${bytes}")
  string(APPEND cases "  if (path == \"${path}\") return \"${bytes}\"sv;\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"codegen/fail.hpp\"
#include \"codegen/templates.hpp\"
using namespace std::literals;
std::string_view blockjit::embedded_template(std::string_view path) {
${cases}  fail(ErrorCode::unsupported, \"there is no template {}\", path);
}
")
