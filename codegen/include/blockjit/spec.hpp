#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <blockjit/export.hpp>
#include <blockjit/format.hpp>
#include <blockjit/template.hpp>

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

/// Joins two halves of a product, the gate g and the up projection u, into one.
enum class Gate {
  none,
  // For these three, the weights have all of gate's rows and then all of up's.
  silu,       ///< silu(g) * u
  gelu,       ///< gelu(g) * u, by the error function.
  gelu_tanh,  ///< The same, by the approximation with tanh.
  /// g * sigmoid(1.702 g) * (u + 1), with a limit of 7 unless another is given. The rows of gate
  /// and up alternate.
  gpt_oss,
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

  /// The weights are a stack of this many matrices, and each multiplies its own range of rows.
  std::optional<std::int64_t> groups{};
  /// With a gate, the output has n / 2 columns.
  Gate gate = Gate::none;
  /// Before the gate, g becomes min(g, limit) and u becomes clamp(u, -limit, limit).
  std::optional<float> limit{};
  /// The f32 results are quantized to this format, whose blocks must be one row high. `out` then
  /// stays f32. In a spec's text, this is the value of `out=`.
  std::optional<Format> quantized_out{};

  friend bool operator==(const GemmSpec&, const GemmSpec&) = default;
};

/// A whole layer of a mixture of experts. M counts tokens. For each token x, it sums
/// weight * down(gate(gate_up(x))) over the token's `top_k` experts.
struct ExpertsSpec {
  MRange m{};
  std::int64_t count = 0;  ///< Of experts.
  std::int64_t top_k = 0;
  std::int64_t hidden = 0;  ///< The width of the input and of the output.
  std::int64_t inner = 0;   ///< The width between the two GEMMs.
  /// The input, and also what the gate's results are rounded to. Blocks must be one row high.
  Format a{};
  Format b{};  ///< Both stacks of weights.
  DType out = f32;
  Gate gate = Gate::silu;
  std::optional<float> limit{};
  std::optional<DType> bias{};  ///< Of both GEMMs.
  std::string variant{};        ///< Pins a variant of both GEMMs.

  friend bool operator==(const ExpertsSpec&, const ExpertsSpec&) = default;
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

/// A kernel of your own, with values for its constants.
struct TemplateSpec {
  MRange m{};  ///< The values that the template's extent M may have.
  Template source{};
  /// One that is left out has its default. If the template sweeps it, the variants choose it.
  std::vector<Constant> constants{};
  std::string variant{};

  friend bool operator==(const TemplateSpec&, const TemplateSpec&) = default;
};

/// Later releases append to this.
enum class Op { gemm, quantize, dequantize, relayout, experts, user_template };

/// A valid spec of any op. Immutable, so threads may share it, and cheap to copy.
class BLOCKJIT_API Spec {
 public:
  /// Each throws `invalid_spec` if the fields describe nothing that can exist.
  Spec(const GemmSpec& spec);
  Spec(const QuantizeSpec& spec);
  Spec(const DequantizeSpec& spec);
  Spec(const RelayoutSpec& spec);
  Spec(const ExpertsSpec& spec);
  Spec(const TemplateSpec& spec);

  /// Reads text such as "gemm n=5120 k=5120 a=bf16 b=e4m3:128x128 out=bf16". For text such as
  /// "template file=rmsnorm.cpp K=4096", it also opens the template.
  static Spec parse(std::string_view text);

  [[nodiscard]] Op op() const;

  /// A copy of the fields. Each throws `invalid_spec` if this is a spec of another op.
  [[nodiscard]] GemmSpec gemm() const;
  [[nodiscard]] QuantizeSpec quantize() const;
  [[nodiscard]] DequantizeSpec dequantize() const;
  [[nodiscard]] RelayoutSpec relayout() const;
  [[nodiscard]] ExpertsSpec experts() const;
  [[nodiscard]] TemplateSpec user_template() const;

  /// Internal, and defined in no public header.
  struct Fields;

 private:
  std::shared_ptr<const Fields> fields_;
};

/// The canonical text, which `Spec::parse` reads back.
BLOCKJIT_API std::string to_string(const Spec& spec);

}  // namespace blockjit
