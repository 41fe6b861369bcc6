#pragma once

#include <fmt/format.h>

#include "tests/gpu/mirror.hpp"
#include "tests/support/command.hpp"
#include "tests/support/gemm_case.hpp"

namespace blockjit::test {

/// Writes CUDA templates into the test's folder, and calls them with views of the host's memory.
class CudaTemplate : public Command {
 protected:
  [[nodiscard]] Template open(std::string_view text, const TemplateOptions& options = {}) const {
    write_file(folder.path() / "mine.cu", text);
    return Template(folder.path() / "mine.cu", options);
  }

  [[nodiscard]] TemplateKernel compile(std::string_view text,
                                       const TemplateOptions& options = {}) const {
    return places().front().compile(TemplateSpec{.source = open(text, options)});
  }

  /// Returns when the outputs are back on the host.
  static void call(const TemplateKernel& kernel, std::vector<Argument> arguments,
                   TemplateLaunch launch = {}) {
    Mirror mirror(kernel.device());
    for (Argument& argument : arguments) {
      if (auto* tensor = std::get_if<Operand>(&argument.value)) *tensor = mirror.add(*tensor);
    }
    launch.stream = mirror.stream();
    mirror.upload();
    kernel(arguments, launch);
    mirror.download();
  }
};

}  // namespace blockjit::test
