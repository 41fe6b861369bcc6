#pragma once

#include <string>
#include <string_view>

#include <blockjit/export.hpp>

namespace blockjit {

/// The CPU or one GPU: where memory lives and kernels run. Making a `Device` neither opens the GPU
/// nor checks that it exists.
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

/// The device as text, which `Device::parse` reads back.
BLOCKJIT_API std::string to_string(Device device);

}  // namespace blockjit
