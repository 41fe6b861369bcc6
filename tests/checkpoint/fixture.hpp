#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "tests/support/command.hpp"
#include "tests/support/gemm_case.hpp"

namespace blockjit::test {

namespace fs = std::filesystem;
using Shape = std::vector<std::int64_t>;

struct RawTensor {
  std::string dtype;
  Shape shape;
  std::string bytes;

  friend bool operator==(const RawTensor&, const RawTensor&) = default;
  friend void PrintTo(const RawTensor& tensor, std::ostream* out);  // NOLINT: GoogleTest's name.
};
using RawTensors = std::map<std::string, RawTensor>;

/// Of a dense matrix. FP4 is stored as bytes.
RawTensor raw(const GuardedMatrix& matrix);
RawTensor raw_scalar(float value, const Shape& shape = {});
RawTensor reshaped(RawTensor tensor, const Shape& shape, const std::string& dtype = "");
RawTensor stacked(const std::vector<RawTensor>& matrices);

/// A seeded quantized matrix, as its tensors.
struct Weight {
  Weight(const Format& quantized, std::int64_t n, std::int64_t k, std::uint64_t seed = 1);

  /// By the reference. `global` has NVFP4's scale.
  [[nodiscard]] GuardedMatrix plain(DType out = bf16, DequantizeArgs global = {}) const;
  /// Under DeepSeek-V3's names.
  [[nodiscard]] RawTensors tensors(const std::string& layer) const;

  Format format;
  std::mt19937_64 random;
  TestOperand operand;
  RawTensor codes;
  RawTensor scales;
};

void write_shard(const fs::path& path, const RawTensors& tensors,
                 const SafetensorsFile::Metadata& metadata = {});
RawTensors read_shard(const fs::path& path);
/// Every file's bytes, by its path in the folder.
std::map<std::string, std::string> contents_of(const fs::path& folder);

/// A source and a destination, in a folder where commands run.
class Conversion : public Command {
 protected:
  Conversion() { fs::create_directory(src); }

  /// Writes "model-N.safetensors" for each, and an index.
  void write_shards(const std::vector<RawTensors>& shards) const;
  void write_model(const RawTensors& tensors,
                   const SafetensorsFile::Metadata& metadata = {}) const {
    write_shard(src / kModel, tensors, metadata);
  }
  void write_scheme(const std::string& quantization_config) const;

  ConvertReport run_convert(const ConvertOptions& options = {}) const {
    return convert(shared_runtime(), src, dst, options);
  }
  /// Converts afresh, and returns the tensors of every shard.
  [[nodiscard]] RawTensors converted(const ConvertOptions& options = {}) const;
  /// Whether converting fails so, and leaves no file.
  [[nodiscard]] testing::AssertionResult rejected(ErrorCode code, std::string_view text,
                                                  const ConvertOptions& options = {}) const;

  static constexpr const char* kModel = "model.safetensors";
  static constexpr const char* kIndex = "model.safetensors.index.json";
  fs::path src = folder.path() / "src";
  fs::path dst = folder.path() / "dst";
};

}  // namespace blockjit::test
