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

/// A valid spec of any op. Immutable, and cheap to copy.
class BLOCKJIT_API Spec {
 public:
  /// Throws `invalid_spec` if the fields do not describe a GEMM.
  Spec(const GemmSpec& gemm);

  /// Reads text such as "gemm n=5120 k=5120 a=bf16 b=e4m3:128x128 out=bf16".
  static Spec parse(std::string_view text);

  /// A copy of the fields. Throws `invalid_spec` if this is a spec of another op.
  [[nodiscard]] GemmSpec gemm() const;

 private:
  struct Fields;
  std::shared_ptr<const Fields> fields_;
};

/// The canonical text, which `Spec::parse` reads back.
BLOCKJIT_API std::string to_string(const Spec& spec);

}  // namespace blockjit
