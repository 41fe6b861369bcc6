#pragma once

#include <memory>
#include <optional>

#include "codegen/x86/assembler.hpp"
#include "codegen/x86/geometry.hpp"

namespace blockjit::x86 {

/// Turns a quad of E4M3 codes into f32. Vector j of a quad is byte j of each of its lanes.
///
/// The results are the weights times 2^-decode_loss(), exactly. A NaN comes out finite, and is
/// found by the source of the weights instead.
class Decoder {
 public:
  explicit Decoder(Assembler& as) : as_(as) {}
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  virtual ~Decoder() = default;

  /// Starts a tile. The decoder keeps its mask in `spare`, if the tile has a register left.
  /// With AVX-512 it may also take the last register.
  virtual void begin(const std::optional<Vector>& spare);

  /// The constant that `two` needs in a register.
  virtual Address selector(int j) = 0;

  /// Vectors j and j + 2, for j of 0 or 1. This takes the fewest instructions.
  virtual void two(const Vector& first, const Vector& second, const RegExp& quad,
                   const Vector& control) = 0;

  /// Vector j, with no other register. Each strip must ask for j = 0 to 3 in order, and the 3
  /// bytes before the quad must be readable.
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

/// The power of two that a decoder leaves out, for the activations to make up.
int decode_loss(const Geometry& geometry);

}  // namespace blockjit::x86
