#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "codegen/ops/descriptor.hpp"

namespace blockjit {

class SpecText;

/// What the text of a template's spec is relative to. Other specs name no file.
struct SpecFolder {
  /// Empty for the working folder when reading, and for absolute paths when printing.
  std::filesystem::path path{};
  /// So that a manifest reads each template once, however many of its lines name it.
  std::map<std::string, Template> opened{};
};

/// A user's own kernel. Its keys are the constants that its source declares, so it reads and prints
/// its text itself. Its back ends are in codegen/user/.
template <>
struct OpDescriptor<TemplateSpec> : OpDefaults {
  static constexpr std::string_view kName = "template";
  static constexpr std::tuple kKeys{};
  static constexpr std::array<const char*, 0> kSamples{};

  /// It also puts the constants in canonical form.
  static void check(TemplateSpec& spec, const SpecRules& rules);
  static std::string_view cpu_only(const TemplateSpec& spec) {
    return spec.source.is_cuda() ? "" : "templates that are not .cu files";
  }
  static std::string_view gpu_only(const TemplateSpec& spec) {
    return spec.source.is_cuda() ? "templates that are .cu files" : "";
  }

  /// Without `m` and `variant`.
  static TemplateSpec read(const SpecText& text, SpecFolder& folder);
  /// With a space before each key. With no `folder`, the source is named by its hash.
  static std::string print(const TemplateSpec& spec, const std::filesystem::path* folder);
};

namespace measure {
std::unique_ptr<Problem> make_problem(const TemplateSpec& spec, const Setting& setting);
}

}  // namespace blockjit
