# Writes OUTPUT, a source file that holds the text of each file in TEMPLATES, by its bare name.
set(cases "")
foreach(template IN LISTS TEMPLATES)
  get_filename_component(name ${template} NAME_WE)
  file(READ ${template} text)
  string(APPEND cases "  if (name == \"${name}\") return R\"template(${text})template\";\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"codegen/fail.hpp\"
#include \"codegen/llvm/recipe.hpp\"
std::string_view blockjit::ir::template_text(std::string_view name) {
${cases}  fail(ErrorCode::unsupported, \"there is no template {}.ll\", name);
}
")
