#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <blockjit/export.hpp>
#include <blockjit/format.hpp>

namespace blockjit {

/// The batch sizes that a handle serves: any, exactly one, or a closed range.
struct MRange {
  std::int64_t min = 1;
  std::int64_t max = std::numeric_limits<std::int64_t>::max();

  constexpr MRange() = default;
  constexpr MRange(std::int64_t only) : min(only), max(only) {}
  constexpr MRange(std::int64_t first, std::int64_t last) : min(first), max(last) {}

  friend constexpr bool operator==(const MRange&, const MRange&) = default;
};

/// out[M,n] = cast(alpha * a[M,k] * transpose(b[n,k]) + bias[n]).
struct GemmSpec {
  MRange m{};
  std::int64_t n = 0;
  std::int64_t k = 0;
  Format a{};
  Format b{};
  DType out = f32;
  std::optional<DType> bias{};
  /// Pins one variant for every M. Empty leaves the choice to the planner.
  std::string variant{};

  friend bool operator==(const GemmSpec&, const GemmSpec&) = default;
};

/// How an E8M0 scale follows from the largest magnitude in its block.
enum class ScaleRounding {
  ceil,   ///< The least power of two with which no element saturates.
  floor,  ///< The OCP rule: from the magnitude's exponent alone, so the largest may saturate.
};

/// Floats [M,k] to codes and scales.
struct QuantizeSpec {
  MRange m{};
  std::int64_t k = 0;
  DType in = f32;
  Format out{};
  /// Only E8M0 scales have a choice.
  ScaleRounding rounding = ScaleRounding::ceil;
  std::string variant{};

  friend bool operator==(const QuantizeSpec&, const QuantizeSpec&) = default;
};

/// Codes [M,k] and their scales to floats.
struct DequantizeSpec {
  MRange m{};
  std::int64_t k = 0;
  Format in{};
  DType out = f32;
  std::string variant{};

  friend bool operator==(const DequantizeSpec&, const DequantizeSpec&) = default;
};

/// The scales of a matrix [M,k], or of a stack of them, from one layout to another. The two formats
/// differ in nothing else.
struct RelayoutSpec {
  MRange m{};
  std::int64_t k = 0;
  Format in{};
  Format out{};
  std::string variant{};

  friend bool operator==(const RelayoutSpec&, const RelayoutSpec&) = default;
};

/// Later releases append to this.
enum class Op { gemm, quantize, dequantize, relayout };

/// A valid spec of any op. Immutable, so threads may share it, and cheap to copy.
class BLOCKJIT_API Spec {
 public:
  /// Each throws `invalid_spec` if the fields describe nothing that can exist.
  Spec(const GemmSpec& spec);
  Spec(const QuantizeSpec& spec);
  Spec(const DequantizeSpec& spec);
  Spec(const RelayoutSpec& spec);

  /// Reads text such as "gemm n=5120 k=5120 a=bf16 b=e4m3:128x128 out=bf16".
  static Spec parse(std::string_view text);

  [[nodiscard]] Op op() const;

  /// A copy of the fields. Each throws `invalid_spec` if this is a spec of another op.
  [[nodiscard]] GemmSpec gemm() const;
  [[nodiscard]] QuantizeSpec quantize() const;
  [[nodiscard]] DequantizeSpec dequantize() const;
  [[nodiscard]] RelayoutSpec relayout() const;

  /// Internal, and defined in no public header.
  struct Fields;

 private:
  std::shared_ptr<const Fields> fields_;
};

/// The canonical text, which `Spec::parse` reads back.
BLOCKJIT_API std::string to_string(const Spec& spec);

}  // namespace blockjit
