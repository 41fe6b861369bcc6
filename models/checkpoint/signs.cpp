#include "models/checkpoint/signs.hpp"

#include <algorithm>
#include <array>

#include "codegen/fail.hpp"
#include "codegen/text.hpp"
#include "models/checkpoint/json_lookup.hpp"

namespace blockjit::checkpoint {
namespace {

bool holds_any(std::string_view name, std::initializer_list<std::string_view> parts) {
  const std::string lower = lower_case(name);
  return std::ranges::any_of(
      parts, [&](std::string_view part) { return lower.find(part) != std::string::npos; });
}

}  // namespace

bool speaks_of_layout(std::string_view name) {
  return holds_any(
      name, {"layout", "swizzl", "nibble", "shuffl", "interleav", "transpos", "permut", "pack",
             "rotat", "convrot", "hadamard", "pre_quant", "prescale", "encoding"});
}

bool speaks_of_quantization(std::string_view name) {
  return holds_any(name, {"quant", "fp8", "fp4", "e4m3", "swizzl", "nibble", "scale_layout"});
}

void reject_unknown_layout_keys(const Json& object, const std::string& source) {
  // The first two only say which layers an engine fuses.
  constexpr std::array<std::string_view, 6> kKnown{"packed_modules_mapping",
                                                   "checkpoint_uses_native_qkv_layout",
                                                   "pack_method",
                                                   "checkpoint_uses_packed_qkv",
                                                   "swap_weight_nibbles",
                                                   "checkpoint_weight_scale_layout"};
  if (!object.is_object()) return;
  for (const auto& item : object.items()) {
    if (is_set(item.value()) && speaks_of_layout(item.key()) &&
        std::ranges::count(kKnown, item.key()) == 0) {
      reject_sign(source, item.key(), item.value());
    }
  }
}

void reject_sign(const std::string& source, std::string_view key, const Json& value) {
  fail(ErrorCode::unsupported,
       "{} has {} set to {}. Only plain FP8 and FP4 weights, in layouts that are known, are "
       "supported",
       source, quote(key), quote(text_of(value)));
}

}  // namespace blockjit::checkpoint
