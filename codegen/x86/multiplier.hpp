#pragma once

#include <memory>

#include "codegen/x86/block_frame.hpp"
#include "codegen/x86/weights.hpp"

namespace blockjit::x86 {

/// How a register tile multiplies one *step*, which is a pass of the innermost loop. It owns the
/// vector registers: the sums come first, and the rest are *spare*. The first three of those keep
/// nothing from one step to the next.
class Multiplier : protected StageContext {
 public:
  Multiplier(const Multiplier&) = delete;
  Multiplier& operator=(const Multiplier&) = delete;
  virtual ~Multiplier() = default;

  /// Of K. It divides the span.
  [[nodiscard]] int step() const { return step_; }
  /// The room for `k` decoded weights of each of a panel's columns.
  [[nodiscard]] int decoded_bytes(int k) const {
    return k * geometry.panel_cols() * geometry.activation_bytes();
  }

  [[nodiscard]] Ymm sum(int row, int strip, int set = 0) const {
    return Ymm((set * rows() + row) * strips() + strip);
  }
  [[nodiscard]] Ymm spare(int index) const { return Ymm(sets_ * rows() * strips() + index); }

  /// Loads the constants of `multiply_codes` and `decode`.
  virtual void begin_decoding() = 0;
  /// Decodes and multiplies. If the geometry keeps decoded weights, they go to `kDecoded`.
  virtual void multiply_codes() = 0;
  /// Decodes to `kDecoded` alone, for a geometry that decodes first.
  virtual void decode() {}
  virtual void multiply_decoded() = 0;

  virtual void begin_span() = 0;
  /// Leaves the span's sums in the first set, as f32. See `Geometry::scales_integer_rows`.
  virtual void end_span() = 0;

 protected:
  /// Each output has `sets` separate sums, where one could not hide the latency of adding.
  Multiplier(const StageContext& context, const WeightSource& source, int step, int sets)
      : StageContext(context), source_(source), step_(step), sets_(sets) {}

  [[nodiscard]] int rows() const { return geometry.tiling.rows; }
  [[nodiscard]] int strips() const { return geometry.strips(); }
  [[nodiscard]] int sets() const { return sets_; }
  [[nodiscard]] RegExp quad(int strip, int index) const { return source_.quad(strip, index); }

  /// A strip's decoded vector, counted from the start of the step.
  [[nodiscard]] Address decoded(int vector, int strip) const {
    const int offset = (vector * strips() + strip) * kVectorBytes;
    return ptr[kDecoded + offset];
  }
  /// A row's activations, counted from the start of the step.
  [[nodiscard]] Address activations(int row, int bytes) const {
    const int offset = row * geometry.record_bytes() + bytes;
    return ptr[kActivations + offset];
  }

 private:
  const WeightSource& source_;
  int step_;
  int sets_;
};

std::unique_ptr<Multiplier> make_fp8_multiplier(const StageContext& context,
                                                const WeightSource& source);
std::unique_ptr<Multiplier> make_fp4_multiplier(const StageContext& context,
                                                const WeightSource& source);
std::unique_ptr<Multiplier> make_integer_multiplier(const StageContext& context,
                                                    const WeightSource& source);

}  // namespace blockjit::x86
