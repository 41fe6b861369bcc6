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

/// The batch sizes, M, that a kernel serves. Write `{}` for any, one number for exactly that one,
/// or `{first, last}` with both ends included. A narrower range compiles fewer variants.
struct MRange {
  std::int64_t min = 1;
  std::int64_t max = std::numeric_limits<std::int64_t>::max();

  constexpr MRange() = default;
  constexpr MRange(std::int64_t only) : min(only), max(only) {}
  constexpr MRange(std::int64_t first, std::int64_t last) : min(first), max(last) {}

  friend constexpr bool operator==(const MRange&, const MRange&) = default;
};

/// The gated activation of an MLP. It combines g, the output of the gate projection, with u, the
/// output of the up projection. The weights hold all of gate's rows and then all of up's, except
/// with `gpt_oss`.
enum class Gate {
  none,
  silu,       ///< silu(g) * u
  gelu,       ///< gelu(g) * u, with the exact GELU.
  gelu_tanh,  ///< gelu(g) * u, with GELU's tanh approximation.
  /// g * sigmoid(1.702 g) * (u + 1), with a limit of 7 unless another is given. The rows of gate
  /// and up alternate.
  gpt_oss,
};

/// Describes a matrix product: `out[M,n] = cast(alpha * a[M,k] * transpose(b[n,k]) + bias[n])`.
struct GemmSpec {
  /// The numbers of rows, M, that calls may have. By default, any.
  MRange m{};
  /// The number of rows in the weights, up to 2^31 - 1.
  std::int64_t n = 0;
  /// The number of columns in both operands, up to 2^24.
  std::int64_t k = 0;
  /// The format of the activations.
  Format a{};
  /// The format of the weights.
  Format b{};
  /// The type of the output: f32, f16 or bf16.
  DType out = f32;
  /// The type of the bias: f32, f16 or bf16. If it is set, every call must pass a bias.
  std::optional<DType> bias{};
  /// The name of a variant to use for every M. If it is empty, the planner chooses.
  /// `Runtime::variants` lists the names.
  std::string variant{};

  /// Makes this a grouped GEMM. The weights are then a stack of this many matrices, and each
  /// multiplies its own range of rows. A call gives the ranges.
  std::optional<std::int64_t> groups{};
  /// An activation to apply to the product. With one, the output has n / 2 columns.
  Gate gate = Gate::none;
  /// Clamps a gate's inputs: g becomes min(g, limit), and u becomes clamp(u, -limit, limit).
  std::optional<float> limit{};
  /// Quantizes the f32 results to this format, whose blocks must be one row high. Leave `out` as
  /// f32. In a spec's text, write this format as the value of `out=`.
  std::optional<Format> quantized_out{};

  friend bool operator==(const GemmSpec&, const GemmSpec&) = default;
};

/// Describes a whole mixture-of-experts layer. For each token x, it sums `weight *
/// down(gate(gate_up(x)))` over the token's `top_k` experts.
struct ExpertsSpec {
  /// The numbers of tokens, M, that calls may have. By default, any.
  MRange m{};
  /// The number of experts, up to 65,536.
  std::int64_t count = 0;
  /// The number of experts that each token goes to, up to 256.
  std::int64_t top_k = 0;
  std::int64_t hidden = 0;  ///< The width of the input and of the output.
  std::int64_t inner = 0;   ///< The width between the two GEMMs.
  /// The format of the input. The gate's results are rounded to it too. If it has scales, its
  /// blocks must be one row high.
  Format a{};
  /// The format of both stacks of weights.
  Format b{};
  /// The type of the output: f32, f16 or bf16.
  DType out = f32;
  Gate gate = Gate::silu;
  /// As `GemmSpec::limit`.
  std::optional<float> limit{};
  /// The type of both GEMMs' biases. If it is set, every call must pass both.
  std::optional<DType> bias{};
  /// The name of a variant for both GEMMs to use. If it is empty, the planner chooses.
  std::string variant{};

  friend bool operator==(const ExpertsSpec&, const ExpertsSpec&) = default;
};

/// How an E8M0 scale follows from the largest magnitude in its block.
enum class ScaleRounding {
  ceil,   ///< The least power of two with which no element saturates.
  floor,  ///< The OCP rule: from the magnitude's exponent alone, so the largest may saturate.
};

/// Describes turning a matrix of floats [M,k] into codes and scales.
struct QuantizeSpec {
  /// The numbers of rows, M, that calls may have. By default, any.
  MRange m{};
  std::int64_t k = 0;
  DType in = f32;
  Format out{};
  /// How E8M0 scales are rounded. For any other type of scale, leave the default.
  ScaleRounding rounding = ScaleRounding::ceil;
  /// The name of a variant to use for every M. If it is empty, the planner chooses.
  std::string variant{};

  friend bool operator==(const QuantizeSpec&, const QuantizeSpec&) = default;
};

/// Describes turning a matrix of codes [M,k] and its scales into floats.
struct DequantizeSpec {
  /// The numbers of rows, M, that calls may have. By default, any.
  MRange m{};
  std::int64_t k = 0;
  Format in{};
  DType out = f32;
  /// The name of a variant to use for every M. If it is empty, the planner chooses.
  std::string variant{};

  friend bool operator==(const DequantizeSpec&, const DequantizeSpec&) = default;
};

/// Describes moving the scales of a matrix [M,k], or of a stack of them, to another layout. The
/// formats `in` and `out` must differ in nothing but that layout.
struct RelayoutSpec {
  /// The numbers of rows, M, that calls may have. By default, any.
  MRange m{};
  /// The number of columns in the matrix, not in its grid of scales.
  std::int64_t k = 0;
  Format in{};
  Format out{};
  /// The name of a variant to use for every M. If it is empty, the planner chooses.
  std::string variant{};

  friend bool operator==(const RelayoutSpec&, const RelayoutSpec&) = default;
};

/// Describes a kernel of your own: a template, and values for its constants.
struct TemplateSpec {
  MRange m{};  ///< The values that the template's extent M may have.
  Template source{};
  /// A constant that you leave out takes its default. If the template sweeps it, each variant has
  /// its own value instead.
  std::vector<Constant> constants{};
  /// The name of a variant to use for every M. If it is empty, the planner chooses.
  std::string variant{};

  friend bool operator==(const TemplateSpec&, const TemplateSpec&) = default;
};

/// The operation that a `Spec` describes. Later releases may append to this.
enum class Op { gemm, quantize, dequantize, relayout, experts, user_template };

/// A spec of any operation, which has been checked. It is immutable, so threads may share it, and
/// it is cheap to copy.
class BLOCKJIT_API Spec {
 public:
  /// Checks the fields, and throws `invalid_spec` if they break a rule. So do the other
  /// constructors.
  Spec(const GemmSpec& spec);
  Spec(const QuantizeSpec& spec);
  Spec(const DequantizeSpec& spec);
  Spec(const RelayoutSpec& spec);
  Spec(const ExpertsSpec& spec);
  Spec(const TemplateSpec& spec);

  /// Reads text such as "gemm n=5120 k=5120 a=bf16 b=e4m3:128x128 out=bf16". For text such as
  /// "template file=rmsnorm.cpp K=4096", it also opens the template.
  static Spec parse(std::string_view text);

  /// Tells which of the following accessors you may call.
  [[nodiscard]] Op op() const;

  /// Returns a copy of the fields, or throws `invalid_spec` if this is a spec of another operation.
  /// So do the other accessors.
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

/// The spec as text in its canonical form, which `Spec::parse` reads back.
BLOCKJIT_API std::string to_string(const Spec& spec);

}  // namespace blockjit
