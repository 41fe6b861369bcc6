#pragma once

#include "codegen/x86/multiplier.hpp"

namespace blockjit::x86 {

/// The base of the multipliers whose partial sums are f32 vector registers. A decoded vector of
/// weights has one f32, or two bf16, in each lane.
class FloatMultiplier : public Multiplier {
 public:
  void begin_k_block() override;
  void end_k_block() override;
  void multiply_decoded() override;

 protected:
  FloatMultiplier(const StageContext& context, const WeightSource& source);

  /// The decoded vectors that one strip gives in a step.
  [[nodiscard]] int vectors() const;
  /// Multiplies every row of activations by one decoded vector of each strip. Those are in the
  /// spare registers from `first` on.
  void multiply_rows(int vector, int first = 0, int set = 0);
  void load_activation(const Vector& value, int row, int vector);
};

}  // namespace blockjit::x86
