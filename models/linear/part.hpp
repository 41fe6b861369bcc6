#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include <blockjit/linear.hpp>

namespace blockjit::linear {

enum class InputQuantization { none, like_weights, to_int8 };

/// From a layer's two options. Throws if both are set.
InputQuantization input_quantization(bool quantize_input, bool int8_input);

/// What a layer with these weights quantizes its input to, if anything.
std::optional<Format> input_format(const Format& weights, InputQuantization how);

/// How a layer's input is quantized.
struct InputRule {
  Format format;
  float encode_scale = 1;               ///< NVFP4's alone.
  std::optional<float> static_scale{};  ///< FP8's, if it has one.

  friend bool operator==(const InputRule&, const InputRule&) = default;
};

/// One `LinearWeights`, checked, with its global scales read and its slices filled in.
struct Part {
  /// Errors start with `name`, such as "linear: parts[1].".
  Part(const std::string& name, const LinearWeights& weights, InputQuantization quantize_input);

  Format format;
  TensorView codes;  ///< Of the slices alone, and so is the bias.
  TensorView bias;
  /// Of the whole matrix: [R,C], or flat if they are swizzled.
  TensorView scales;
  std::int64_t whole_k = 0;
  Slice n;
  Slice k;
  std::optional<float> alpha;
  std::optional<InputRule> input;
};

inline std::int64_t length(const Slice& slice) { return slice.end - slice.begin; }

inline std::int64_t total_n(std::span<const Part> parts) {
  std::int64_t total = 0;
  for (const Part& part : parts) total += length(part.n);
  return total;
}

}  // namespace blockjit::linear
