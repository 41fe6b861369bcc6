#pragma once

#include <filesystem>
#include <string>

#include <blockjit/template.hpp>

#include "codegen/template/declarations.hpp"

namespace blockjit {

struct Template::State {
  std::filesystem::path path;
  TemplateOptions options;  ///< With absolute paths.
  user::Sources sources;
  user::Declarations declarations;
  std::string hash;

  /// Throws `invalid_spec` if the template is empty.
  static const State& of(const Template& source);
  /// The same template, as if it had been opened from its `.bjt` file at this path.
  static Template saved_at(const Template& source, const std::filesystem::path& path);

  /// The name of its `.bjt` file.
  [[nodiscard]] std::string saved_name() const;
};

}  // namespace blockjit
