#pragma once

#include <string>

#include <blockjit/runtime.hpp>

#include "tests/support/command.hpp"
#include "tests/support/gemm_case.hpp"

namespace blockjit::test {

/// y = x * Gain + shift, one row a task.
inline constexpr std::string_view kScaleSource = R"(#pragma blockjit entry scale
#pragma blockjit constant int K
#pragma blockjit constant int Gain = 2
#pragma blockjit input f32 x[M, K]
#pragma blockjit output f32 y[M, K]
#pragma blockjit scalar float shift = 0
#pragma blockjit tasks M
void scale(const Args& args, long row) {
  for (long k = 0; k < K; ++k) args.y.row(row)[k] = args.x.row(row)[k] * Gain + args.shift;
}
)";

/// Declarations and a function whose body is `*out = EXPRESSION`, with `x` as 2 at run time.
inline std::string source_giving(std::string_view expression) {
  return "#pragma blockjit entry f\n#pragma blockjit inout f32 out[]\n#pragma blockjit tasks 1\n"
         "void f(const Args& args, long) { [[maybe_unused]] const float x = *args.out.data; "
         "*args.out.data = " +
         std::string(expression) + "; }\n";
}

/// A folder in which a test writes templates, with the cache in "cache".
class OwnTemplates : public Command {
 protected:
  std::filesystem::path write(const std::string& name, std::string_view text) const {
    const std::filesystem::path path = folder.path() / name;
    create_directories(path.parent_path());
    write_file(path, text);
    return path;
  }

  [[nodiscard]] Template open(std::string_view text, const TemplateOptions& how = {}) const {
    return Template(write("k.cpp", text), how);
  }

  [[nodiscard]] RuntimeOptions options() const {
    RuntimeOptions isolated = isolated_options();
    isolated.cache_dir = folder.path() / "cache";
    return isolated;
  }

  /// Runs a template that was made with `source_giving`.
  static float result_of(Runtime& runtime, const TemplateSpec& spec) {
    float out = 2;
    runtime.compile(spec)({{"out", TensorView(&out, f32, {})}});
    return out;
  }
  [[nodiscard]] float result_of(const Template& source) const {
    Runtime runtime(options());
    return result_of(runtime, {.source = source});
  }
};

}  // namespace blockjit::test
