#pragma once

#include <array>
#include <string_view>
#include <vector>

#include <blockjit/executor.hpp>

#include "codegen/plan.hpp"
#include "runtime/posix.hpp"

namespace blockjit {

/// A variant's machine code, mapped into this process. It runs stages, and knows no tile size.
class LoadedVariant {
 public:
  /// `binary` must hold every stage of `variant`.
  LoadedVariant(Variant variant, const Binary& binary);

  [[nodiscard]] const Variant& variant() const { return variant_; }
  [[nodiscard]] const void* address() const { return code_.bytes().data(); }

  void run(GemmBlock& block, std::int64_t m, Placement placement, Executor& executor) const;

 private:
  Variant variant_;
  Mapping code_;
  std::array<std::vector<StageFunction>, kPlacements> functions_;
};

}  // namespace blockjit
