#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <blockjit/export.hpp>
#include <blockjit/tensor_view.hpp>

namespace blockjit {

/// A safetensors file, mapped read-only. The object is immutable, so threads may share it, and it
/// is cheap to copy. Its bytes and views stay valid while any copy lives, provided that the file
/// does not change.
class BLOCKJIT_API SafetensorsFile {
 public:
  struct Tensor {
    std::string dtype;  ///< As the file spells it, such as "F8_E4M3".
    std::vector<std::int64_t> shape;
    std::span<const std::byte> bytes;
    /// Where the bytes begin, counted from the start of the file.
    std::int64_t offset = 0;
  };
  using Tensors = std::map<std::string, Tensor, std::less<>>;
  using Metadata = std::map<std::string, std::string, std::less<>>;

  /// Opens the file and checks its whole header. Throws `bad_file`, naming the file and the cause.
  explicit SafetensorsFile(const std::filesystem::path& path);

  [[nodiscard]] const Tensors& tensors() const;
  [[nodiscard]] const Metadata& metadata() const;

  /// A view of a tensor in the mapped file. Throws `invalid_argument` if there is no such tensor,
  /// or if a `TensorView` cannot have its dtype or its number of dimensions.
  [[nodiscard]] TensorView view(std::string_view name) const;

  /// A view of a tensor as `dtype`. The file must store it as that type. For a type of 8 bits or
  /// fewer, it may store U8 or I8 instead, as FP4 checkpoints do. U8 [n,k/2] viewed as `e2m1` has
  /// the shape [n,k].
  [[nodiscard]] TensorView view(std::string_view name, DType dtype) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace blockjit
