#pragma once

#include <memory>

#include "codegen/x86/block_frame.hpp"
#include "codegen/x86/weights.hpp"

namespace blockjit::x86 {

class LookupDecoder;

/// The instructions that decode and multiply one *step*: one pass of the micro-kernel's innermost
/// loop. There is a subclass for each kind of multiply instruction.
///
/// It owns the vector registers. The partial sums come first, then any accumulators, and the rest
/// are *spare*. The first three spare ones hold nothing from one step to the next, so others may
/// use them between steps.
class Multiplier : protected StageContext {
 public:
  Multiplier(const Multiplier&) = delete;
  Multiplier& operator=(const Multiplier&) = delete;
  virtual ~Multiplier() = default;

  /// The elements of K in a step. It divides the K block.
  [[nodiscard]] int step() const { return step_; }
  /// The room for `k` decoded weights of each of a panel's columns.
  [[nodiscard]] int decoded_bytes(int k) const {
    return k * geometry.map.panel_cols * geometry.prepared.value_bytes;
  }

  [[nodiscard]] Vector sum(int row, int strip, int set = 0) const {
    return as.vector((set * rows() + row) * strips() + strip);
  }
  /// See `MainLoopShape::holds_accumulators`.
  [[nodiscard]] Vector held_accumulator(int row, int strip) const {
    return as.vector(geometry.loop.sum_registers + row * strips() + strip);
  }
  [[nodiscard]] Vector spare(int index) const {
    return as.vector(geometry.loop.sum_registers +
                     (geometry.loop.holds_accumulators ? rows() * strips() : 0) + index);
  }

  /// Called once at the start of a task, and once at its end.
  virtual void begin_task() {}
  virtual void end_task() {}

  /// Loads the constants of `multiply_codes` and `decode`.
  virtual void begin_decoding() = 0;
  /// Decodes one step and multiplies it. If decoded weights are kept, it also stores them at
  /// `kDecoded`.
  virtual void multiply_codes() {}
  /// Decodes `decode_step()` elements of K to `kDecoded`, for a loop that decodes first.
  virtual void decode() {}
  [[nodiscard]] virtual int decode_step() const { return step_; }
  virtual void end_decoding() {}
  /// Multiplies one step of the weights at `kDecoded`.
  virtual void multiply_decoded() = 0;

  /// Called before the first step of each K block, and after its last.
  virtual void begin_k_block() = 0;
  virtual void end_k_block() = 0;
  /// After `end_k_block`, a register that holds one partial sum as f32. The caller may clobber it.
  virtual Vector take_sum(int row, int strip) { return sum(row, strip); }

 protected:
  Multiplier(const StageContext& context, const WeightSource& source, int step)
      : StageContext(context), source_(source), step_(step) {}

  [[nodiscard]] int rows() const { return geometry.tiling.rows; }
  [[nodiscard]] int strips() const { return geometry.loop.strips; }
  [[nodiscard]] int sets() const { return geometry.loop.sets; }
  [[nodiscard]] RegExp quad(int strip, int index) const { return source_.quad(strip, index); }

  /// The `decode` of every multiplier that has a `LookupDecoder`.
  void decode_with(LookupDecoder& decoder);
  /// Multiplies FP4 weights by their scales. They are f32, and too large by 2^excess.
  void scale_floats(const Vector& weights, const Vector& scales, int excess);

  /// A strip's decoded vector, counted from the start of the step.
  [[nodiscard]] Address decoded(int vector, int strip) const {
    const int offset = (vector * strips() + strip) * geometry.isa.vector_bytes();
    return ptr[kDecoded + offset];
  }
  /// A row's activations, counted from the start of the step.
  [[nodiscard]] Address activations(int row, int bytes) const {
    const int offset = row * geometry.prepared.row_bytes + bytes;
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
std::unique_ptr<Multiplier> make_plain_multiplier(const StageContext& context,
                                                  const WeightSource& source);
/// With AVX-512: for any weights as bf16, and for FP4 as f32.
std::unique_ptr<Multiplier> make_lookup_multiplier(const StageContext& context,
                                                   const WeightSource& source);
std::unique_ptr<Multiplier> make_amx_multiplier(const StageContext& context,
                                                const WeightSource& source);
std::unique_ptr<Multiplier> make_integer_multiplier(const StageContext& context,
                                                    const WeightSource& source);

}  // namespace blockjit::x86
