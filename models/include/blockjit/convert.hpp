#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <blockjit/checkpoint.hpp>
#include <blockjit/export.hpp>
#include <blockjit/format.hpp>
#include <blockjit/runtime.hpp>

namespace blockjit {

/// In bytes of the output.
struct ConvertProgress {
  std::int64_t total = 0;
  std::int64_t done = 0;
  std::int64_t resumed = 0;  ///< The part of `done` that an earlier run wrote.
};

struct ConvertOptions {
  /// `bf16`, `f16` or `f32` dequantizes. `fp8_block(128, 128)`, `nvfp4` or `mxfp4` quantizes,
  /// and the last two also take a source that is in FP8.
  Format to = bf16;
  /// How to read a quantized source.
  CheckpointOptions source{};
  /// Globs of more layers to leave alone when quantizing. Each must match one.
  std::vector<std::string> skip{};
  /// Whether to check and report, and write nothing.
  bool dry_run = false;
  /// By default BLOCKJIT_NUM_THREADS, or as many as OpenMP would use. At most 8 work.
  std::optional<int> threads{};
  /// Called often, on the calling thread. To stop the conversion, throw from it.
  std::function<void(const ConvertProgress&)> progress{};
};

struct ConvertReport {
  struct Layer {
    std::string name;
    Checkpoint::Layer source;
    /// Why it is not quantized, such as "embedding". Empty if it is converted.
    std::string left_alone{};
    /// |quantized - source| / |source| in 2-norms, once it has been quantized.
    std::optional<double> error{};
    /// What the output holds it as. An FP8 layer that FP4 leaves alone is dequantized.
    Format to{};
  };
  struct File {
    std::string name;
    std::int64_t bytes = 0;
    bool resumed = false;  ///< Whether an earlier run wrote it.
  };

  std::vector<Layer> layers;
  std::vector<File> files;
  /// What the source folder has that is not copied, such as weights in other formats.
  std::vector<std::string> left_out;
  /// What a person should know of the output, such as that transformers refuses its layout.
  std::vector<std::string> warnings;
};

/// Converts the checkpoint at `source`, a folder or a file, into the folder `destination`. That
/// must be absent, empty, or left by the same call when it was stopped, which then resumes. A file
/// gets its name only once it is complete and on the disk. The source is only read. Conversions
/// into different folders may run at once, also on one runtime.
BLOCKJIT_API ConvertReport convert(Runtime& runtime, const std::filesystem::path& source,
                                   const std::filesystem::path& destination,
                                   const ConvertOptions& options = {});

/// NVFP4's rounding gives a layer a relative error of at most about 0.2. `convert` refuses one
/// above this, which means that its block scales have underflowed.
inline constexpr double kErrorOfLostScales = 0.3;

struct QuantizationPlanOptions {
  /// `fp8_block(128, 128)`, `nvfp4` or `mxfp4`.
  Format to{};
  /// As for `convert`.
  std::vector<std::string> skip{};
  /// If it is given, only the weights of these names may be quantized.
  std::optional<std::set<std::string>> only{};
};

/// What `convert` would decide, for a program that quantizes a model's tensors itself.
struct QuantizationPlan {
  struct Tensor {
    std::string name;
    std::string dtype;  ///< As safetensors spells it, such as "BF16".
    std::vector<std::int64_t> shape;
  };
  struct Layer {
    // The first six are as in the output's `Checkpoint::layers`.
    std::string name;
    std::string weight;
    std::int64_t n = 0;
    std::int64_t k = 0;
    std::optional<std::int64_t> experts{};
    bool transposed = false;
    /// The tensor that has its values. That is `weight`, unless a stack is written as numbered
    /// experts. The layer then starts at `first_row` among the rows of all the stack's matrices.
    std::string source{};
    std::int64_t first_row = 0;
    /// A name for each matrix. In NVFP4, all the matrices of one name share a global scale.
    std::vector<std::string> scale_groups{};
    /// What to write: the codes, the scales, and for NVFP4 the global scale.
    std::vector<Tensor> tensors{};
    /// Whether each matrix of codes and of scales is written transposed. FP4's bytes move whole.
    bool writes_transposed = false;
    /// Whether the global scale to write is the encode scale, rather than its reciprocal.
    bool writes_encode_scale = false;
  };

  std::vector<Layer> layers{};
  /// Each weight that is not quantized, and why.
  std::map<std::string, std::string> left_alone{};
  /// The JSON of config.json's `quantization_config`.
  std::string config_entry{};
  std::vector<std::string> warnings{};
};

/// Plans for an unquantized model, from the text of its config.json and its tensors. It opens no
/// file. Throws if no layer would be quantized.
BLOCKJIT_API QuantizationPlan
plan_quantization(const std::string& config, const std::vector<QuantizationPlan::Tensor>& tensors,
                  const QuantizationPlanOptions& options);

}  // namespace blockjit
