#pragma once

#include <vector>

#include <blockjit/executor.hpp>

#include "codegen/plan.hpp"
#include "runtime/cpu/loaded_code.hpp"

namespace blockjit {

/// A variant's machine code, mapped into this process. It runs stages, and knows no tile size.
class LoadedVariant {
 public:
  /// `binary` must hold every stage of `variant`. Throws if it cannot be loaded.
  LoadedVariant(Variant variant, const Binary& binary);

  [[nodiscard]] const Variant& variant() const { return variant_; }
  [[nodiscard]] std::uintptr_t base() const { return code_.base; }

  /// `block` starts the argument block. Each stage has its tasks once for each of `matrices`.
  void run(Pass& block, std::size_t route, std::int64_t m, std::int64_t matrices,
           Executor& executor) const;

 private:
  Variant variant_;
  LoadedCode code_;
  std::vector<std::vector<StageFunction>> functions_;  ///< By route, then by stage.
};

}  // namespace blockjit
