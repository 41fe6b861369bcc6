#pragma once

#include <string>
#include <string_view>

#include <blockjit/export.hpp>

namespace blockjit {

/// Where memory lives and kernels run. Naming a device does not open it.
class BLOCKJIT_API Device {
 public:
  static constexpr Device cpu() { return {false, 0}; }
  static constexpr Device cuda(int index = 0) { return {true, index}; }

  /// Reads "cpu", "cuda" or "cuda:N".
  static Device parse(std::string_view text);

  [[nodiscard]] constexpr bool is_cuda() const { return cuda_; }
  [[nodiscard]] constexpr int index() const { return index_; }

  friend constexpr bool operator==(const Device&, const Device&) = default;

 private:
  constexpr Device(bool cuda, int index) : cuda_(cuda), index_(index) {}

  bool cuda_;
  int index_;
};

/// The text that `parse` reads.
BLOCKJIT_API std::string to_string(Device device);

}  // namespace blockjit
