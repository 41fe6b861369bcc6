#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include <blockjit/spec.hpp>

namespace blockjit {

/// The fields of a spec of any op. This and the names are in the order of `Op`.
using AnySpec = std::variant<GemmSpec, QuantizeSpec, DequantizeSpec, RelayoutSpec>;
inline constexpr std::array<std::string_view, std::variant_size_v<AnySpec>> kOpNames{
    "gemm", "quantize", "dequantize", "relayout"};

constexpr std::string_view name_of(Op op) { return kOpNames.at(static_cast<std::size_t>(op)); }
std::optional<Op> op_named(std::string_view name);

AnySpec fields_of(const Spec& spec);

// Every op has these two fields.
MRange m_of(const Spec& spec);
std::string variant_of(const Spec& spec);
Spec with_choice(const Spec& spec, const MRange& m, const std::string& variant);

}  // namespace blockjit
