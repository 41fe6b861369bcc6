#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

/// Signs of a layout or a quantization under names that we have no rule for. New tools invent keys
/// and tensors all the time, so these go by the words in a name.
namespace blockjit::checkpoint {

/// Whether the name says that weights are rearranged or transformed, as "swizzle_scales" does.
bool speaks_of_layout(std::string_view name);

/// Whether it speaks of quantization at all, as "quantized_by" and "fp8_scaled" do.
bool speaks_of_quantization(std::string_view name);

/// Throws `unsupported` if a key of `object` is set, speaks of layout, and is not one that
/// `Scheme` reads. `source` names the object in the message.
void reject_unknown_layout_keys(const nlohmann::ordered_json& object, const std::string& source);

/// Throws `unsupported`: "`source` has `key` `value`", and why that is refused.
[[noreturn]] void reject_sign(const std::string& source, std::string_view key,
                              const nlohmann::ordered_json& value);

}  // namespace blockjit::checkpoint
