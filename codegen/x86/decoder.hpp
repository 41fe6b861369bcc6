#pragma once

#include <memory>
#include <optional>

#include "codegen/x86/assembler.hpp"
#include "codegen/x86/geometry.hpp"

namespace blockjit::x86 {

/// Turns a quad of E4M3 codes into f32. A quad has 4 codes in each lane, so it gives 4 vectors:
/// vector j has the j-th code of every lane.
///
/// The results are the weights times 2^-decode_loss(), exactly. A NaN comes out as a number. The
/// `WeightSource` notices it, and the epilogue puts it back.
class Decoder {
 public:
  explicit Decoder(Assembler& as) : as_(as) {}
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  virtual ~Decoder() = default;

  /// Loads its constants. It keeps its mask in `spare`, if the register tile leaves one free.
  /// With AVX-512 it may also take the last register.
  virtual void begin(const std::optional<Vector>& spare);

  /// The constant that `two` needs in a register.
  virtual Address selector(int j) = 0;

  /// Decodes vectors j and j + 2, where `control` holds `selector(j)` and j is 0 or 1. This takes
  /// the fewest instructions.
  virtual void two(const Vector& first, const Vector& second, const RegExp& quad,
                   const Vector& control) = 0;

  /// Decodes vector j, and needs no other register. Each strip must ask for j = 0 to 3 in order,
  /// and the 3 bytes before the quad must be readable.
  virtual void single(const Vector& weights, const RegExp& quad, int j, int strip) = 0;

 protected:
  [[nodiscard]] Assembler& as() const { return as_; }
  void apply_mask(const Vector& vector);

 private:
  [[nodiscard]] virtual std::uint32_t mask() const = 0;

  Assembler& as_;
  std::optional<Vector> mask_register_;
};

std::unique_ptr<Decoder> make_decoder(Assembler& as, const Geometry& geometry);

/// Decoded weights are too small by 2 to this power. The prepare stage multiplies the activations
/// by it.
int decode_loss(const Geometry& geometry);

}  // namespace blockjit::x86
