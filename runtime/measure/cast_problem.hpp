#pragma once

#include <functional>
#include <optional>

#include "runtime/measure/problem.hpp"

namespace blockjit::measure {

/// A global scale that suits the random values, whose deviation is 1.
inline constexpr float kEncodeScale = 500;

/// An op that turns one matrix into another, and must give the very bytes of its reference.
struct Cast {
  struct Tensors {
    Operand in;
    Operand out;
    TensorView global_scale;
    std::int64_t m = 0;
  };

  /// A handle with its type erased.
  struct Compiled {
    Kernel kernel;
    std::function<void(const Tensors&, const Workspace&, void* stream)> run;
    std::function<void(const Tensors&)> run_reference;
  };

  /// `args_of` turns `Tensors` into the op's arguments, and `reference` takes the spec and those.
  template <typename Handle, typename ArgsOf, typename Reference>
  static Compiled erase(const Handle& kernel, ArgsOf args_of, Reference reference) {
    const auto run = [=](const Tensors& tensors, const Workspace& workspace, void* stream) {
      auto args = args_of(tensors);
      args.workspace = workspace;
      args.stream = stream;
      kernel(args);
    };
    return {kernel, run,
            [=](const Tensors& tensors) { reference(kernel.spec(), args_of(tensors)); }};
  }

  Format in;
  Format out;
  std::int64_t k = 0;
  bool scales_only = false;
  std::optional<float> global_scale{};
  Compiled (*compile)(Runtime&, const Spec&, Device) = nullptr;
};

std::unique_ptr<Problem> make_cast_problem(const Cast& cast, const Setting& setting);

}  // namespace blockjit::measure
