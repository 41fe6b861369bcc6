#pragma once

#include <memory>

#include "codegen/x86/geometry.hpp"
#include "codegen/x86/scale_address.hpp"

namespace blockjit::x86 {

// The prepare stage's place in the activations and in scratch.
inline constexpr Reg64 kK = r10;         ///< The K block's first element.
inline constexpr Reg64 kPrepared = r11;  ///< Where the K block is written.
inline constexpr Reg64 kRowData = r12;
inline constexpr Reg64 kRowScales = r13;

/// Converts one K block of one row of activations, and writes it to scratch. There is a subclass
/// for each type that is multiplied. It does not clobber r8 to r13.
class ActivationWriter {
 public:
  ActivationWriter(Assembler& assembler, const Geometry& sizes);
  ActivationWriter(const ActivationWriter&) = delete;
  ActivationWriter& operator=(const ActivationWriter&) = delete;
  virtual ~ActivationWriter() = default;

  /// Points `kRowData` and `kRowScales` at the row whose number is in rax.
  void begin_row();
  virtual void write() = 0;

 protected:
  static constexpr Ymm kScale = ymm14;
  static constexpr Ymm kTemp = ymm13;

  [[nodiscard]] int k_block() const { return geometry.loop.k_block; }
  [[nodiscard]] DType type() const { return geometry.spec.a.element(); }

  /// Makes the K block's elements readable by `load`, for any type but E2M1.
  void find_source();
  /// Where `find_source` left them.
  [[nodiscard]] static RegExp source();
  /// Loads the 8 elements from `k` on, as `widen` gives them.
  void load(const Ymm& value, int k);

  /// `kScale` = the scale at `k` of the K block, as `widen` gives it.
  void load_scale(int k = 0);
  void write_scale();

  Assembler& as;
  const Geometry& geometry;

 private:
  Argument a_;
  ScaleAddress scales_;
  RegExp copy_;
};

std::unique_ptr<ActivationWriter> make_float_writer(Assembler& as, const Geometry& geometry);
std::unique_ptr<ActivationWriter> make_integer_writer(Assembler& as, const Geometry& geometry);
std::unique_ptr<ActivationWriter> make_bf16_writer(Assembler& as, const Geometry& geometry);

}  // namespace blockjit::x86
