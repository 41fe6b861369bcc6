#include "codegen/x86/multiplier_float.hpp"

#include <numeric>

namespace blockjit::x86 {
namespace {

/// A K block up to this long is unrolled into a single step.
constexpr int kLongestUnrolledKBlock = 32;

/// For FP4, a step is one block of the weights. Otherwise it reads whole cache lines from each
/// strip, so that the step can prefetch as many, unless the K block is too short.
int step_of(const Geometry& geometry) {
  if (geometry.loop.has_fp4_weights) return static_cast<int>(geometry.spec.b.block_cols());
  if (geometry.loop.has_plain_weights && geometry.loop.lanes_along_k)
    return geometry.isa.vector_bytes();
  if (geometry.loop.lanes_along_k) {
    return std::gcd(std::gcd(geometry.loop.k_block, geometry.weight_row.padded_bytes), kLineBytes);
  }
  if (geometry.loop.k_block <= kLongestUnrolledKBlock) return geometry.loop.k_block;
  return kLineBytes / kYmmLanes;
}

}  // namespace

FloatMultiplier::FloatMultiplier(const StageContext& context, const WeightSource& source)
    : Multiplier(context, source, step_of(context.geometry)) {}

void FloatMultiplier::begin_k_block() {
  for (int index = 0; index < geometry.loop.sum_registers; ++index) as.zero(as.vector(index));
}

void FloatMultiplier::end_k_block() {
  for (int set = 1; set < sets(); ++set) {
    for (int row = 0; row < rows(); ++row) {
      for (int strip = 0; strip < strips(); ++strip)
        as.vaddps(sum(row, strip), sum(row, strip), sum(row, strip, set));
    }
  }
}

void FloatMultiplier::multiply_decoded() {
  for (int vector = 0; vector < vectors(); ++vector) {
    for (int strip = 0; strip < strips(); ++strip) as.vmovaps(spare(strip), decoded(vector, strip));
    multiply_rows(vector);
  }
}

int FloatMultiplier::vectors() const {
  return step() * geometry.prepared.value_bytes /
         (geometry.loop.lanes_along_k ? geometry.isa.vector_bytes() : kFloatBytes);
}

void FloatMultiplier::multiply_rows(int vector, int first, int set) {
  const Vector activation = spare(first + strips());
  for (int row = 0; row < rows(); ++row) {
    load_activation(activation, row, vector);
    for (int strip = 0; strip < strips(); ++strip) {
      if (geometry.loop.uses_bf16) {
        as.vdpbf16ps(sum(row, strip, set), spare(first + strip), activation);
      } else {
        as.vfmadd231ps(sum(row, strip, set), spare(first + strip), activation);
      }
    }
  }
}

void FloatMultiplier::load_activation(const Vector& value, int row, int vector) {
  if (geometry.loop.lanes_along_k) {
    as.vmovaps(value, activations(row, vector * geometry.isa.vector_bytes()));
  } else {
    as.vbroadcastss(value, activations(row, vector * kFloatBytes));
  }
}

}  // namespace blockjit::x86
