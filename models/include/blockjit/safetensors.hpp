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

/// A safetensors file, mapped read-only. Immutable, so threads may share it, and cheap to copy. Its
/// bytes and views stay valid while any copy lives and the file is left unchanged.
class BLOCKJIT_API SafetensorsFile {
 public:
  struct Tensor {
    std::string dtype;  ///< As the file spells it, such as "F8_E4M3".
    std::vector<std::int64_t> shape;
    std::span<const std::byte> bytes;
    std::int64_t offset = 0;  ///< Of the bytes, from the start of the file.
  };
  using Tensors = std::map<std::string, Tensor, std::less<>>;
  using Metadata = std::map<std::string, std::string, std::less<>>;

  /// Checks the whole header. Throws `bad_file`, naming the file and the cause.
  explicit SafetensorsFile(const std::filesystem::path& path);

  [[nodiscard]] const Tensors& tensors() const;
  [[nodiscard]] const Metadata& metadata() const;

  /// A tensor in place. Throws `invalid_argument` if there is none of that name, or if a view
  /// cannot have its dtype or its rank.
  [[nodiscard]] TensorView view(std::string_view name) const;

  /// The same, as `dtype`. The file must say so too, or hold U8 or I8 in place of a type that is no
  /// wider than a byte, as FP4 checkpoints do. U8 [n,k/2] as `e2m1` has the shape [n,k].
  [[nodiscard]] TensorView view(std::string_view name, DType dtype) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace blockjit
