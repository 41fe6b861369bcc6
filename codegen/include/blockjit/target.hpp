#pragma once

#include <string_view>
#include <vector>

#include <blockjit/export.hpp>

namespace blockjit {

/// A named set of instructions to generate code for, such as "avx2" or "sm_90a". No name means
/// "this host", so code that one machine built for a target is safe on any other that supports it.
class BLOCKJIT_API Target {
 public:
  /// Finds a target by its name. If this build has no such target, it throws `invalid_argument`
  /// with a list of the names.
  explicit Target(std::string_view name);

  /// Every target that this build can generate code for, whether or not this machine can run it.
  /// Among the CPU targets of one architecture, better ones come later.
  static std::vector<Target> all();

  /// The name, which stays valid for as long as the library is loaded.
  [[nodiscard]] std::string_view name() const { return name_; }

  friend bool operator==(const Target&, const Target&) = default;

 private:
  std::string_view name_;
};

}  // namespace blockjit
