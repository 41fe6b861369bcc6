// The table of ops.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "codegen/ops/dequantize.hpp"
#include "codegen/ops/experts.hpp"
#include "codegen/ops/gemm.hpp"
#include "codegen/ops/quantize.hpp"
#include "codegen/ops/relayout.hpp"
#include "codegen/ops/template.hpp"

namespace blockjit {

/// The fields of a spec of any op, in the order of `Op`.
using AnySpec =
    std::variant<GemmSpec, QuantizeSpec, DequantizeSpec, RelayoutSpec, ExpertsSpec, TemplateSpec>;

/// Calls `visit(fields)` with the default fields of each op, in the same order.
template <typename Visit>
void each_op(const Visit& visit) {
  [&]<typename... Fields>(const std::variant<Fields...>* /*table*/) {
    (visit(Fields{}), ...);
  }(static_cast<const AnySpec*>(nullptr));
}

inline constexpr auto kOpNames = []<typename... Fields>(const std::variant<Fields...>* /*table*/) {
  return std::array{OpDescriptor<Fields>::kName...};
}(static_cast<const AnySpec*>(nullptr));

constexpr std::string_view name_of(Op op) { return kOpNames.at(static_cast<std::size_t>(op)); }
std::optional<Op> op_named(std::string_view name);

struct Spec::Fields {
  AnySpec any;

  /// The fields in canonical form. Throws `invalid_spec` if they describe nothing that can exist.
  static std::shared_ptr<const Fields> checked(AnySpec fields);
  static const Fields& of(const Spec& spec) { return *spec.fields_; }

  template <typename Wanted>
  [[nodiscard]] const Wanted& as() const {
    if (!std::holds_alternative<Wanted>(any)) reject_as(OpDescriptor<Wanted>::kName);
    return std::get<Wanted>(any);
  }

 private:
  [[noreturn]] void reject_as(std::string_view wanted) const;
};

/// Valid while the spec lives.
inline const AnySpec& fields_of(const Spec& spec) { return Spec::Fields::of(spec).any; }

/// See `OpDefaults::kHasWeights`.
bool has_weights(const Spec& spec);

/// See `OpDefaults::parts`.
std::vector<Spec> parts_of(const Spec& spec, Target target);

/// What the spec has that no GPU runs, such as "int8". Empty if it has nothing of the kind.
std::string_view cpu_only_feature(const Spec& spec);
/// The same for what no CPU runs.
std::string_view gpu_only_feature(const Spec& spec);
/// Whether any target of that kind could run it.
inline bool suits(const Spec& spec, bool is_gpu) {
  return (is_gpu ? cpu_only_feature(spec) : gpu_only_feature(spec)).empty();
}

/// One list of specs may serve CPUs and GPUs, as when it has a template and its CUDA twin. Each
/// kind of device then skips the specs that only the other runs. If it runs none of the list, it
/// skips none, so that the user gets the error that says why.
class DeviceFilter {
 public:
  explicit DeviceFilter(const std::vector<Spec>& list);

  [[nodiscard]] bool skips(const Spec& spec, bool is_gpu) const {
    return (is_gpu ? has_gpu_specs_ : has_cpu_specs_) && !suits(spec, is_gpu);
  }

 private:
  bool has_cpu_specs_ = false;
  bool has_gpu_specs_ = false;
};

/// `Spec::parse` and `to_string`, for the text in a manifest that lies in this folder.
Spec parse_spec(std::string_view text, SpecFolder& folder);
std::string spec_text(const Spec& spec, const std::filesystem::path& folder);
/// Text that is the same for equal specs, wherever their files lie. It is that of `to_string`, but
/// names a template by its hash.
std::string identity_of(const Spec& spec);

/// A grouped GEMM with `groups=1`, or any other spec unchanged. Neither a binary nor a tuning
/// result depends on the number of groups, so ranks that hold different experts share them.
Spec with_one_group(const Spec& spec);

// Every op has these two fields.
MRange m_of(const Spec& spec);
std::string variant_of(const Spec& spec);
Spec with_choice(const Spec& spec, const MRange& m, const std::string& variant);

}  // namespace blockjit
