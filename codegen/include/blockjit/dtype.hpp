#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <string_view>

#include <blockjit/error.hpp>
#include <blockjit/export.hpp>

namespace blockjit {

/// The type of an element, a scale or an index. docs/formats.md defines each one. Later releases
/// may append to this.
enum class DType { f32, f16, bf16, e4m3, e2m1, e8m0, e5m2, int32, int64, int8 };

inline constexpr DType f32 = DType::f32;
inline constexpr DType f16 = DType::f16;
inline constexpr DType bf16 = DType::bf16;
inline constexpr DType e4m3 = DType::e4m3;
inline constexpr DType e2m1 = DType::e2m1;
inline constexpr DType e8m0 = DType::e8m0;
inline constexpr DType e5m2 = DType::e5m2;
inline constexpr DType int32 = DType::int32;
inline constexpr DType int64 = DType::int64;
inline constexpr DType int8 = DType::int8;

/// The facts about a `DType`, as `traits` returns them.
struct DTypeTraits {
  /// What a type can be used for.
  enum class Role {
    plain,  ///< The elements of a matrix that has no scales. It can also be a scale.
    code,   ///< The elements of a quantized matrix.
    scale,  ///< Only a scale.
    index,  ///< A signed integer that names a row or an expert. No format holds it.
  };

  DType type;
  /// Its name in the text of a spec, such as "e4m3".
  std::string_view name;
  Role role;
  /// The size of one element. If the exponent and the mantissa leave a bit over, that is the sign.
  int bits;
  /// 0 for an integer, which is in two's complement.
  int exponent_bits;
  int mantissa_bits;
  float largest;  ///< The largest finite value.
  /// Whether it has a NaN. If it has no infinities, only its highest magnitude is a NaN.
  bool has_nan;
  /// Whether it has infinities. If so, the highest exponent is reserved, as in IEEE 754.
  bool has_infinity;
  /// Its name in a safetensors header, such as "F8_E4M3".
  std::string_view safetensors_name;
  /// Its name in PyTorch, such as "float8_e4m3fn".
  std::string_view torch_name;
  /// Its `DLDataTypeCode` in DLPack.
  int dlpack_code;
};

/// The traits of every type, in the order of `DType`.
inline constexpr auto kDTypes = [] {
  using enum DTypeTraits::Role;
  // clang-format off
  return std::to_array<DTypeTraits>({
    // type name    role  bits exp mant largest          NaN    inf    safetensors PyTorch       DLPack
    {f32,  "f32",  plain, 32,  8,  23,  0x1.fffffep127F, true,  true,  "F32",     "float32",           2},
    {f16,  "f16",  plain, 16,  5,  10,  65504,           true,  true,  "F16",     "float16",           2},
    {bf16, "bf16", plain, 16,  8,  7,   0x1.fep127F,     true,  true,  "BF16",    "bfloat16",          4},
    {e4m3, "e4m3", code,  8,   4,  3,   448,             true,  false, "F8_E4M3", "float8_e4m3fn",    10},
    {e2m1, "e2m1", code,  4,   2,  1,   6,               false, false, "F4",      "float4_e2m1fn_x2", 17},
    {e8m0, "e8m0", scale, 8,   8,  0,   0x1p127F,        true,  false, "F8_E8M0", "float8_e8m0fnu",   14},
    {e5m2, "e5m2", code,  8,   5,  2,   57344,           true,  true,  "F8_E5M2", "float8_e5m2",      12},
    {int32, "int32", index, 32, 0, 31,  0x1p31F,         false, false, "I32",     "int32",             0},
    {int64, "int64", index, 64, 0, 63,  0x1p63F,         false, false, "I64",     "int64",             0},
    {int8, "int8", code,  8,   0,  7,   127,             false, false, "I8",      "int8",              0},
  });
  // clang-format on
}();

/// Looks up the facts about a type. Throws `invalid_argument` for a value that is not a `DType`.
constexpr const DTypeTraits& traits(DType type) {
  const auto row = static_cast<std::size_t>(type);
  if (row >= kDTypes.size()) throw Error(ErrorCode::invalid_argument, "a dtype is not a DType");
  return kDTypes[row];
}

/// The type's name in the text of a spec, such as "bf16".
BLOCKJIT_API std::string to_string(DType type);

}  // namespace blockjit
