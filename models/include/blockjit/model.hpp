#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include <blockjit/export.hpp>
#include <blockjit/spec.hpp>

namespace blockjit {

struct ModelOptions {
  /// The ranks of tensor parallelism. The specs are those of every rank.
  int tp = 1;
  /// The activations. By default there are two: the model's dtype, and what a `Linear` with
  /// `quantize_input` makes of it. `int8_block` is only for FP4 layers, and the others then get the
  /// model's dtype, as with `int8_input`.
  std::optional<Format> a{};
  /// The weights, for a model that is quantized as it is loaded. By default, the checkpoint's.
  std::optional<Format> b{};
  /// By default, the model's dtype.
  std::optional<DType> out{};
  /// Whether to add the CPU's GEMMs for a 16-bit model's unquantized layers, which Python's
  /// `load_model` runs. They are for one rank, and a config alone gives only the output head.
  bool unquantized = false;
};

/// The kernels of a model's quantized layers, each alone and fused as engines fuse them, for any M.
/// It reads the headers of a folder or a file. A config.json alone is enough for the families
/// that docs/deployment.md lists. A mixture of experts also has grouped and `experts` specs.
BLOCKJIT_API std::vector<Spec> model_specs(const std::filesystem::path& model,
                                           const ModelOptions& options = {});

}  // namespace blockjit
