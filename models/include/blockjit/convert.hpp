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

/// How far a conversion has come, in bytes of its output.
struct ConvertProgress {
  std::int64_t total = 0;
  std::int64_t done = 0;
  std::int64_t resumed = 0;  ///< The part of `done` that an earlier run wrote.
};

/// The options of `convert`.
struct ConvertOptions {
  /// The format to write. `bf16`, `f16` or `f32` dequantizes. `fp8_block(128, 128)`, `nvfp4` or
  /// `mxfp4` quantizes, and the last two also accept a source that is in FP8.
  Format to = bf16;
  /// How to read a quantized source.
  CheckpointOptions source{};
  /// Globs that name more layers to leave unquantized, such as "*.o_proj". A glob is matched
  /// against whole names, and one that matches no layer is an error.
  std::vector<std::string> skip{};
  /// Whether to check and report, and write nothing.
  bool dry_run = false;
  /// The threads to use, of which at most 8 do any work. By default, BLOCKJIT_NUM_THREADS, or as
  /// many as OpenMP would use.
  std::optional<int> threads{};
  /// Called often, on the calling thread. To stop the conversion, throw from it.
  std::function<void(const ConvertProgress&)> progress{};
};

/// What `convert` did, or in a dry run would do.
struct ConvertReport {
  struct Layer {
    std::string name;
    /// The layer as the source stores it.
    Checkpoint::Layer source;
    /// Why the layer is not quantized, such as "embedding". It is empty if the layer is converted.
    std::string left_alone{};
    /// The relative error, |quantized - source| / |source| in 2-norms. It is set only once the
    /// layer has been quantized.
    std::optional<double> error{};
    /// The layer's format in the output. In a conversion to FP4, an FP8 layer that is left alone is
    /// dequantized.
    Format to{};
  };
  struct File {
    std::string name;
    std::int64_t bytes = 0;
    bool resumed = false;  ///< Whether an earlier run wrote it.
  };

  std::vector<Layer> layers;
  /// The files of the output.
  std::vector<File> files;
  /// The source folder's files that are not copied, such as weights in other formats.
  std::vector<std::string> left_out;
  /// Messages to show to the user, such as that transformers refuses the output's layout.
  std::vector<std::string> warnings;
};

/// Converts the checkpoint at `source`, which is a folder or a file, into the folder `destination`.
/// The source is only read.
///
/// The destination must be absent or empty, unless an identical call was interrupted there. In that
/// case, the conversion resumes. A file gets its final name only once it is complete and on the
/// disk. Conversions into different folders may run at once, even on one runtime.
BLOCKJIT_API ConvertReport convert(Runtime& runtime, const std::filesystem::path& source,
                                   const std::filesystem::path& destination,
                                   const ConvertOptions& options = {});

/// The largest relative error that `convert` accepts for an NVFP4 layer. Rounding alone gives at
/// most about 0.2, so a larger error means that the layer's block scales have underflowed. Apply
/// the same limit if you quantize by a `QuantizationPlan`.
inline constexpr double kErrorOfLostScales = 0.3;

/// The options of `plan_quantization`.
struct QuantizationPlanOptions {
  /// `fp8_block(128, 128)`, `nvfp4` or `mxfp4`.
  Format to{};
  /// As `ConvertOptions::skip`.
  std::vector<std::string> skip{};
  /// If it is set, only the weights with these names may be quantized.
  std::optional<std::set<std::string>> only{};
};

/// What `convert` would decide, for a program that quantizes a model's tensors itself.
struct QuantizationPlan {
  /// A tensor's name, type and shape, without its values.
  struct Tensor {
    std::string name;
    std::string dtype;  ///< As safetensors spells it, such as "BF16".
    std::vector<std::int64_t> shape;
  };
  /// One layer to quantize. Its first six fields are what `Checkpoint::layers` would give for it in
  /// the output.
  struct Layer {
    std::string name;
    std::string weight;
    std::int64_t n = 0;
    std::int64_t k = 0;
    std::optional<std::int64_t> experts{};
    bool transposed = false;
    /// The name of the model's tensor that holds the layer's values. That is `weight`, unless a
    /// stack is to be written as separate, numbered experts.
    std::string source{};
    /// For such an expert, where it starts among the rows of all the stack's matrices.
    std::int64_t first_row = 0;
    /// A group's name for each of the layer's matrices. In NVFP4, all the matrices of one group
    /// share a global scale, even across layers.
    std::vector<std::string> scale_groups{};
    /// The tensors to write: the codes, the scales, and for NVFP4 the global scale.
    std::vector<Tensor> tensors{};
    /// Whether to write each matrix of codes and of scales transposed. For FP4, transpose whole
    /// bytes, so that each pair of codes stays together.
    bool writes_transposed = false;
    /// Whether the global scale to write is the encode scale, rather than its reciprocal.
    bool writes_encode_scale = false;
  };

  std::vector<Layer> layers{};
  /// The name of each weight that is not quantized, with the reason.
  std::map<std::string, std::string> left_alone{};
  /// The JSON to write as `quantization_config` in config.json.
  std::string config_entry{};
  /// As `ConvertReport::warnings`.
  std::vector<std::string> warnings{};
};

/// Plans how to quantize an unquantized model, given the text of its config.json and a list of its
/// tensors. It opens no file. Throws if no layer would be quantized.
BLOCKJIT_API QuantizationPlan
plan_quantization(const std::string& config, const std::vector<QuantizationPlan::Tensor>& tensors,
                  const QuantizationPlanOptions& options);

}  // namespace blockjit
