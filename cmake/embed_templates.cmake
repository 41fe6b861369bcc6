# Writes OUTPUT, a source file that holds the text of each file in TEMPLATES, by its path from ROOT.
set(cases "")
foreach(template IN LISTS TEMPLATES)
  file(RELATIVE_PATH path ${ROOT} ${template})
  file(READ ${template} text)
  string(APPEND cases "  if (path == \"${path}\") return R\"template(${text})template\";\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"codegen/fail.hpp\"
#include \"codegen/templates.hpp\"
std::string_view blockjit::template_text(std::string_view path) {
${cases}  fail(ErrorCode::unsupported, \"there is no template {}\", path);
}
")
