#pragma once

#include <memory>

#include "codegen/x86/assembler.hpp"
#include "codegen/x86/geometry.hpp"

namespace blockjit::x86 {

/// Decodes a quad through AVX-512's permutes, with its tables in the last registers. The results
/// are the weights themselves, NaNs included, and none is subnormal.
class LookupDecoder {
 public:
  explicit LookupDecoder(Assembler& as) : as_(as) {}
  LookupDecoder(const LookupDecoder&) = delete;
  LookupDecoder& operator=(const LookupDecoder&) = delete;
  virtual ~LookupDecoder() = default;

  /// The vectors that one quad decodes to.
  [[nodiscard]] virtual int vectors() const = 0;
  /// Loads the tables.
  virtual void begin() = 0;
  /// Decodes the quad's vectors `first` and `first + 1`, for an even `first`. If it has only
  /// one, the second is the next quad's.
  virtual void two(const std::array<Vector, 2>& weights, const RegExp& quad, int first,
                   const Vector& temp) = 0;

 protected:
  [[nodiscard]] Assembler& as() const { return as_; }
  [[nodiscard]] Vector table(int index) const { return as_.vector(as_.registers() - 1 - index); }

 private:
  Assembler& as_;
};

/// Each decoder has its own order, and the prepare stage writes the activations to match. In each
/// lane, vector j has:
/// - FP8 as bf16: codes 2j and 2j + 1. With lanes along K, the vector has instead the first or the
///   last 8 codes of every 16, which saves a shuffle.
/// - FP4 as bf16: codes j and j + 4.
/// - FP4 as f32: code j.
/// - bf16: both elements, in order.
std::unique_ptr<LookupDecoder> make_lookup_decoder(Assembler& as, const Geometry& geometry);

/// The 16 E2M1 values as f32.
Bytes e2m1_floats();

}  // namespace blockjit::x86
