#pragma once

#include <vector>

#include "runtime/base/loaded_variant.hpp"
#include "runtime/cpu/loaded_code.hpp"

namespace blockjit {

/// A variant's machine code, mapped into this process.
class CpuVariant final : public LoadedVariant {
 public:
  /// `binary` must hold every stage of `variant`. Throws if it cannot be loaded.
  CpuVariant(const Variant& variant, const Binary& binary);

  [[nodiscard]] std::uintptr_t base() const { return code_.base; }

  /// The code of one stage of one of the variant's routes.
  [[nodiscard]] StageFunction function(const Route& route, std::size_t stage) const {
    return functions_[index_of(route)][stage];
  }

  void run(const Launch& launch) const override;
  void run_entry(const EntryLaunch& launch) const override;

 private:
  LoadedCode code_;
  std::vector<std::vector<StageFunction>> functions_;  ///< By route, then by stage.
};

}  // namespace blockjit
