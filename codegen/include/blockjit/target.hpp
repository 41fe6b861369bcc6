#pragma once

#include <string_view>
#include <vector>

#include <blockjit/export.hpp>

namespace blockjit {

/// A named set of instructions, such as "avx2" or "sm_90a". It never means "this host", so code
/// that was built for a target on one machine is safe on any other machine that has the target.
class BLOCKJIT_API Target {
 public:
  /// Throws `invalid_argument`, listing the names, if this build has no such target.
  explicit Target(std::string_view name);

  /// Every target that this build generates code for. Of two CPU targets with one architecture, the
  /// better comes later.
  static std::vector<Target> all();

  /// Valid for as long as the library is loaded.
  [[nodiscard]] std::string_view name() const { return name_; }

  friend bool operator==(const Target&, const Target&) = default;

 private:
  std::string_view name_;
};

}  // namespace blockjit
