#pragma once

#include <cstdint>
#include <string>

#include <blockjit/convert.hpp>

#include "models/checkpoint/families.hpp"
#include "models/checkpoint/layers.hpp"

namespace blockjit::conversion {

/// Whether the output is to have gpt-oss's own layout, which quantizes nothing but the experts.
bool suits_gpt_oss_layout(const checkpoint::Config& config, const ConvertReport& report,
                          const Format& to);

/// Whose tensor names and config entry a quantized output has. The codes and the block scales are
/// the same in each.
struct OutputLayout {
  enum class Kind : std::uint8_t { deepseek, compressed_tensors, modelopt, gpt_oss };

  /// The usual one, which is DeepSeek's for FP8 and compressed-tensors' for FP4, unless
  /// transformers would load this model from it with wrong weights and no error.
  OutputLayout(const checkpoint::Contents& source, const ConvertReport& report, const Format& to);

  /// The family of a stack, whose tensor is a module's `weight` or a parameter of another name.
  [[nodiscard]] const checkpoint::Family& family_of(const checkpoint::StoredLayer& layer) const;

  Kind kind;
  const checkpoint::Family* family;
  /// For the user, if transformers refuses this layout. Otherwise it is empty.
  std::string warning;
};

}  // namespace blockjit::conversion
