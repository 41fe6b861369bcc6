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

constexpr Names<DType, 6> kTypes{
    {{"f32", f32}, {"f16", f16}, {"bf16", bf16}, {"e4m3", e4m3}, {"e2m1", e2m1}, {"e8m0", e8m0}}};
constexpr Names<ScaleLayout, 4> kLayouts{{{"rowmajor", ScaleLayout::rowmajor},
                                          {"colmajor", ScaleLayout::colmajor},
                                          {"swizzled", ScaleLayout::swizzled},
                                          {"swizzled8x4", ScaleLayout::swizzled8x4}}};
constexpr Names<Format, 3> kStandards{{{"mxfp8", mxfp8}, {"mxfp4", mxfp4}, {"nvfp4", nvfp4}}};
constexpr Names<Format, 2> kBlocks{{{"row", fp8_row}, {"tensor", fp8_tensor}}};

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

Format parse_block(std::string_view text, std::string_view block) {
  if (const auto named = value_of(kBlocks, block)) return *named;
  const auto extents = split(block, 'x');
  const auto rows = parse_integer(extents.front());
  const auto cols = parse_integer(extents.back());
  if (extents.size() != 2 || !rows || !cols) {
    reject(text, "e4m3 needs a block next, as in e4m3:128x128, e4m3:row or e4m3:tensor");
  }
  return fp8_block(*rows, *cols);
}

}  // namespace

std::string format_fault(const Format& format) {
  if (!format.scaled()) {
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
  if (format.element() != e4m3) return "a format with scales is e4m3, mxfp8, mxfp4 or nvfp4";
  if (!is_float(format.scale_type()) && format.scale_type() != e8m0) {
    return "e4m3 takes f32, f16, bf16 or e8m0 scales, not " + to_string(format.scale_type());
  }
  return {};
}

Format Format::parse(std::string_view text) {
  const std::string lower = lower_case(text);
  const auto parts = split(lower, ':');
  std::size_t next = 1;
  Format format;
  if (parts[0] == "e4m3") {
    format = parse_block(text, parts.size() > 1 ? parts[next++] : "");
  } else if (const auto standard = value_of(kStandards, parts[0])) {
    format = *standard;
  } else if (const auto type = value_of(kTypes, parts[0]); type && is_float(*type)) {
    if (parts.size() > 1) reject(text, to_string(*type) + " has no scales, so it takes no suffix");
    format = *type;
  } else {
    reject(text, "expected f32, f16, bf16, e4m3:BLOCK, mxfp8, mxfp4 or nvfp4");
  }

  bool has_type = parts[0] != "e4m3";
  bool has_layout = false;
  for (; next < parts.size(); ++next) {
    if (const auto type = value_of(kTypes, parts[next])) {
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

std::string to_string(DType type) { return name_of(kTypes, type).value_or("unknown"); }

std::string to_string(const Format& format) {
  if (!format.scaled()) return to_string(format.element());
  std::string text = name_of(kStandards, format.with_layout(ScaleLayout::rowmajor)).value_or("");
  if (text.empty()) {
    text = to_string(format.element()) + ":" +
           name_of(kBlocks, fp8_block(format.block_rows(), format.block_cols()))
               .value_or(fmt::format("{}x{}", format.block_rows(), format.block_cols()));
    if (format.scale_type() != f32) text += ":" + to_string(format.scale_type());
  }
  if (format.layout() != ScaleLayout::rowmajor) {
    text += ":" + name_of(kLayouts, format.layout()).value_or("unknown");
  }
  return text;
}

}  // namespace blockjit
