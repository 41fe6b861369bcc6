#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "codegen/fail.hpp"
#include "codegen/format_rules.hpp"
#include "codegen/sizes.hpp"
#include "codegen/text.hpp"

namespace blockjit {
namespace {

template <typename T, std::size_t N>
using Names = std::array<std::pair<std::string_view, T>, N>;

static_assert(std::ranges::all_of(kDTypes, [](const DTypeTraits& row) {
  return &traits(row.type) == &row;
}));

constexpr Names<ScaleLayout, 4> kLayouts{{{"rowmajor", ScaleLayout::rowmajor},
                                          {"colmajor", ScaleLayout::colmajor},
                                          {"swizzled", ScaleLayout::swizzled},
                                          {"swizzled8x4", ScaleLayout::swizzled8x4}}};
constexpr Names<Format, 3> kStandards{{{"mxfp8", mxfp8}, {"mxfp4", mxfp4}, {"nvfp4", nvfp4}}};
/// A block's rows and columns.
using Block = std::pair<std::int64_t, std::int64_t>;
constexpr Names<Block, 2> kBlocks{
    {{"row", {1, Format::kWhole}}, {"tensor", {Format::kWhole, Format::kWhole}}}};

template <typename T, std::size_t N>
std::optional<T> value_of(const Names<T, N>& names, std::string_view word) {
  for (const auto& [name, value] : names) {
    if (name == word) return value;
  }
  return std::nullopt;
}

template <typename T, std::size_t N>
std::optional<std::string> name_of(const Names<T, N>& names, const T& wanted) {
  for (const auto& [name, value] : names) {
    if (value == wanted) return std::string(name);
  }
  return std::nullopt;
}

[[noreturn]] void reject(std::string_view text, std::string_view reason) {
  fail(ErrorCode::invalid_spec, "format {}: {}", quote(text), reason);
}

std::optional<DType> type_named(std::string_view name) {
  const auto* const row = std::ranges::find(kDTypes, name, &DTypeTraits::name);
  return row == kDTypes.end() ? std::nullopt : std::optional(row->type);
}

/// What may start the text of a format that has scales, with `suffix` after each type of one byte.
std::string quantized_choices(std::string_view suffix) {
  std::vector<std::string> names;
  for (const DTypeTraits& row : kDTypes) {
    if (is_byte_code(row.type)) names.push_back(fmt::format("{}{}", row.name, suffix));
  }
  for (const auto& standard : kStandards) names.emplace_back(standard.first);
  return list_of_choices(std::vector<std::string_view>(names.begin(), names.end()));
}

Block parse_block(std::string_view text, DType element, std::string_view block) {
  if (const auto named = value_of(kBlocks, block)) return *named;
  const auto extents = split(block, 'x');
  const auto rows = parse_integer(extents.front());
  const auto cols = parse_integer(extents.back());
  if (extents.size() != 2 || !rows || !cols) {
    reject(text, fmt::format("{0} needs a block next, as in {0}:{1}, {0}:row or {0}:tensor",
                             to_string(element), is_int8(element) ? "1x32" : "128x128"));
  }
  return {*rows, *cols};
}

}  // namespace

std::string format_fault(const Format& format) {
  if (!format.scaled()) {
    if (is_index(format.element())) return to_string(format.element()) + " is only for indices";
    if (!is_float(format.element())) return to_string(format.element()) + " needs scales";
    if (format != Format(format.element())) return "a format without blocks has no scales";
    return {};
  }
  if (format.block_rows() < 1 || format.block_cols() < 1) {
    return fmt::format("a block of {}x{} is impossible: both extents must be at least 1",
                       format.block_rows(), format.block_cols());
  }
  if (!name_of(kLayouts, format.layout())) return "the scale layout is not a ScaleLayout";
  if (name_of(kStandards, format.with_layout(ScaleLayout::rowmajor))) return {};
  if (!is_byte_code(format.element())) return "a format with scales is " + quantized_choices("");
  if (!is_float(format.scale_type()) && !has_role(format.scale_type(), DTypeTraits::Role::scale)) {
    return fmt::format("{} takes f32, f16, bf16 or e8m0 scales, not {}",
                       to_string(format.element()), to_string(format.scale_type()));
  }
  return {};
}

Format Format::parse(std::string_view text) {
  const std::string lower = lower_case(text);
  const auto parts = split(lower, ':');
  std::size_t next = 1;
  Format format;
  const std::optional<DType> element = type_named(parts[0]);
  const bool has_own_block = element && is_byte_code(*element);
  if (has_own_block) {
    const auto [rows, cols] = parse_block(text, *element, parts.size() > 1 ? parts[next++] : "");
    format = {*element, rows, cols, f32};
  } else if (const auto standard = value_of(kStandards, parts[0])) {
    format = *standard;
  } else if (element && is_float(*element)) {
    if (parts.size() > 1)
      reject(text, to_string(*element) + " has no scales, so it takes no suffix");
    format = *element;
  } else if (parts[0] == "fp8") {
    reject(text, "name its block, as in e4m3:128x128 for weights or e4m3:1x128 for activations");
  } else {
    reject(text, "expected f32, f16, bf16, " + quantized_choices(":BLOCK"));
  }

  bool has_type = !has_own_block;
  bool has_layout = false;
  for (; next < parts.size(); ++next) {
    if (const auto type = type_named(parts[next])) {
      if (std::exchange(has_type, true)) reject(text, "its scale type is already given");
      format = format.with_scale_type(*type);
    } else if (const auto layout = value_of(kLayouts, parts[next])) {
      if (std::exchange(has_layout, true)) reject(text, "its scale layout is already given");
      format = format.with_layout(*layout);
    } else {
      reject(text,
             "unknown suffix " + quote(parts[next]) +
                 "; expected e8m0, f32, bf16, f16, rowmajor, colmajor, swizzled or swizzled8x4");
    }
  }
  if (const std::string fault = format_fault(format); !fault.empty()) reject(text, fault);
  return format;
}

std::string to_string(DType type) {
  return std::string(static_cast<std::size_t>(type) < kDTypes.size() ? traits(type).name
                                                                     : "unknown");
}

std::string to_string(const Format& format) {
  if (!format.scaled()) return to_string(format.element());
  std::string text = name_of(kStandards, format.with_layout(ScaleLayout::rowmajor)).value_or("");
  if (text.empty()) {
    text = to_string(format.element()) + ":" +
           name_of(kBlocks, Block(format.block_rows(), format.block_cols()))
               .value_or(fmt::format("{}x{}", format.block_rows(), format.block_cols()));
    if (format.scale_type() != f32) text += ":" + to_string(format.scale_type());
  }
  if (format.layout() != ScaleLayout::rowmajor) {
    text += ":" + name_of(kLayouts, format.layout()).value_or("unknown");
  }
  return text;
}

}  // namespace blockjit
