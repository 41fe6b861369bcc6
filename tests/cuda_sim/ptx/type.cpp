#include "tests/cuda_sim/ptx/type.hpp"

#include <array>

namespace cuda_sim {

const Type* find_type(std::string_view name) {
  static constexpr auto kTypes = std::to_array<Type>({
      {"pred", 1},
      {"b8", 8},
      {"b16", 16},
      {"b32", 32},
      {"b64", 64},
      {"u8", 8},
      {"u16", 16},
      {"u32", 32},
      {"u64", 64},
      {"s8", 8, true},
      {"s16", 16, true},
      {"s32", 32, true},
      {"s64", 64, true},
      {"f64", 64, false, &kF64},
      {"f32", 32, false, &kF32},
      {"f16", 16, false, &kF16},
      {"bf16", 16, false, &kBf16},
      {"e4m3", 8, false, &kE4m3},
      {"e5m2", 8, false, &kE5m2},
      {"f16x2", 16, false, &kF16, 2},
      {"bf16x2", 16, false, &kBf16, 2},
      {"e4m3x2", 8, false, &kE4m3, 2},
      {"e5m2x2", 8, false, &kE5m2, 2},
      {"e2m1x2", 4, false, &kE2m1, 2},
  });
  for (const Type& type : kTypes) {
    if (type.name == name) return &type;
  }
  return nullptr;
}

}  // namespace cuda_sim
