#pragma once

#include <memory>

#include "codegen/x86/block_frame.hpp"
#include "codegen/x86/weights.hpp"

namespace blockjit::x86 {

class LookupDecoder;

/// How a register tile multiplies one *step*, which is a pass of the innermost loop. It owns the
/// vector registers: the sums come first, then any totals, and the rest are *spare*. The first
/// three of those keep nothing from one step to the next.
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

  [[nodiscard]] Vector sum(int row, int strip, int set = 0) const {
    return as.vector((set * rows() + row) * strips() + strip);
  }
  /// See `Geometry::holds_totals`.
  [[nodiscard]] Vector held_total(int row, int strip) const {
    return as.vector(geometry.sums() + row * strips() + strip);
  }
  [[nodiscard]] Vector spare(int index) const {
    return as.vector(geometry.sums() + (geometry.holds_totals() ? rows() * strips() : 0) + index);
  }

  /// Around all that a task multiplies.
  virtual void begin_task() {}
  virtual void end_task() {}

  /// Loads the constants of `multiply_codes` and `decode`.
  virtual void begin_decoding() = 0;
  /// Decodes and multiplies. If the geometry keeps decoded weights, they go to `kDecoded`.
  virtual void multiply_codes() {}
  /// Decodes `decode_step()` of K to `kDecoded` alone, for a geometry that decodes first.
  virtual void decode() {}
  [[nodiscard]] virtual int decode_step() const { return step_; }
  virtual void end_decoding() {}
  virtual void multiply_decoded() = 0;

  virtual void begin_span() = 0;
  virtual void end_span() = 0;
  /// After that, a register that holds a finished sum as f32, and may be clobbered. See
  /// `Geometry::scales_integer_rows`.
  virtual Vector take_sum(int row, int strip) { return sum(row, strip); }

 protected:
  Multiplier(const StageContext& context, const WeightSource& source, int step)
      : StageContext(context), source_(source), step_(step) {}

  [[nodiscard]] int rows() const { return geometry.tiling.rows; }
  [[nodiscard]] int strips() const { return geometry.strips(); }
  [[nodiscard]] int sets() const { return geometry.sets(); }
  [[nodiscard]] RegExp quad(int strip, int index) const { return source_.quad(strip, index); }

  /// `decode`, for AVX-512.
  void decode_with(LookupDecoder& decoder);

  /// A strip's decoded vector, counted from the start of the step.
  [[nodiscard]] Address decoded(int vector, int strip) const {
    const int offset = (vector * strips() + strip) * geometry.vector_bytes();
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
};

std::unique_ptr<Multiplier> make_fp8_multiplier(const StageContext& context,
                                                const WeightSource& source);
std::unique_ptr<Multiplier> make_fp4_multiplier(const StageContext& context,
                                                const WeightSource& source);
/// For AVX-512's pairs, and its FP4 as floats.
std::unique_ptr<Multiplier> make_lookup_multiplier(const StageContext& context,
                                                   const WeightSource& source);
std::unique_ptr<Multiplier> make_tile_multiplier(const StageContext& context,
                                                 const WeightSource& source);
std::unique_ptr<Multiplier> make_integer_multiplier(const StageContext& context,
                                                    const WeightSource& source);

}  // namespace blockjit::x86
