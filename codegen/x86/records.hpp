#pragma once

#include <memory>

#include "codegen/x86/geometry.hpp"
#include "codegen/x86/scale_address.hpp"

namespace blockjit::x86 {

// Where the prepare stage stands.
inline constexpr Reg64 kK = r10;       ///< Of the span's first element.
inline constexpr Reg64 kRecord = r11;  ///< The span's place in its record.
inline constexpr Reg64 kRowData = r12;
inline constexpr Reg64 kRowScales = r13;

/// Writes one span of a row of activations to its record. It keeps r8 to r13.
class SpanWriter {
 public:
  SpanWriter(Assembler& assembler, const Geometry& sizes);
  SpanWriter(const SpanWriter&) = delete;
  SpanWriter& operator=(const SpanWriter&) = delete;
  virtual ~SpanWriter() = default;

  /// Points `kRowData` and `kRowScales` at the row whose number is in rax.
  void begin_row();
  virtual void write() = 0;

 protected:
  static constexpr Ymm kScale = ymm14;
  static constexpr Ymm kTemp = ymm13;

  [[nodiscard]] int span() const { return geometry.span(); }
  [[nodiscard]] DType type() const { return geometry.spec.a.element(); }

  /// Makes the span's elements readable by `load`, for any type but E2M1.
  void find_source();
  /// 8 of them, as `widen` gives them.
  void load(const Ymm& value, int k);

  /// `kScale` = the scale at `k` of the span, as `widen` gives it.
  void load_scale(int k = 0);
  void write_scale();

  Assembler& as;
  const Geometry& geometry;

 private:
  Argument a_;
  ScaleAddress scales_;
  RegExp copy_;
};

std::unique_ptr<SpanWriter> make_float_writer(Assembler& as, const Geometry& geometry);
std::unique_ptr<SpanWriter> make_integer_writer(Assembler& as, const Geometry& geometry);
std::unique_ptr<SpanWriter> make_pair_writer(Assembler& as, const Geometry& geometry);

}  // namespace blockjit::x86
