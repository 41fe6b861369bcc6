#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include <blockjit/export.hpp>
#include <blockjit/spec.hpp>

namespace blockjit {

/// How a model will be run, which decides the specs that `model_specs` lists.
struct ModelOptions {
  /// The number of ranks in tensor parallelism. The specs cover every rank.
  int tp = 1;
  /// The format of the activations. By default the specs cover two: the model's dtype, and the
  /// format that `LinearOptions::quantize_input` would use. `int8_block` applies only to FP4
  /// layers, and the others then get the model's dtype, as with `LinearOptions::int8_input`.
  std::optional<Format> a{};
  /// The format of the weights, for a model that is quantized as it is loaded. By default, the
  /// checkpoint's.
  std::optional<Format> b{};
  /// The type of the outputs. By default, the model's dtype.
  std::optional<DType> out{};
  /// Whether to add the CPU's GEMMs for a 16-bit model's unquantized layers, which Python's
  /// `load_model` runs. Those specs assume one rank. From a config alone, only the output head is
  /// added.
  bool unquantized = false;
};

/// Lists the specs that a model's quantized layers need at any M, to pass to `Runtime::prewarm`. It
/// covers each layer alone, and fused as inference engines fuse them. A mixture of experts also
/// gets grouped and `experts` specs.
///
/// `model` is a folder or a file, whose weights are not read. For the families that
/// docs/deployment.md lists, a config.json alone is enough.
BLOCKJIT_API std::vector<Spec> model_specs(const std::filesystem::path& model,
                                           const ModelOptions& options = {});

}  // namespace blockjit
