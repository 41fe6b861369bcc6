#pragma once

#include <array>
#include <memory>
#include <string_view>
#include <tuple>
#include <vector>

#include <blockjit/spec.hpp>
#include <blockjit/target.hpp>

/// Each op has one header in this folder, which lists all that the op gives the rest of the
/// library:
///
/// - an `OpDescriptor`, which the parser, `Runtime` and the commands read;
/// - `recipes` for each back end that compiles templates, defined in that back end's folder;
/// - `make_problem` for `check`, `bench` and `tune`, defined in runtime/ops/NAME/.
namespace blockjit {

class SpecRules;

/// A key of a spec's text, and the field that it sets. An optional key that is left out keeps the
/// field's default, and is not printed while the field has that.
///
/// A key that stands for several fields is a type of its own, with the same public members.
template <typename Fields, typename Value>
struct SpecKey {
  std::string_view name;
  Value Fields::* field;
  bool is_optional;

  [[nodiscard]] constexpr const Value& get(const Fields& spec) const { return spec.*field; }
  constexpr void set(Fields& spec, const Value& value) const { spec.*field = value; }
};

template <typename Fields, typename Value>
constexpr SpecKey<Fields, Value> required_key(std::string_view name, Value Fields::* field) {
  return {name, field, false};
}

template <typename Fields, typename Value>
constexpr SpecKey<Fields, Value> optional_key(std::string_view name, Value Fields::* field) {
  return {name, field, true};
}

/// Specialized for the spec type of each op, with these members and those of `OpDefaults`:
///
///     kName     the first word of the spec's text
///     kKeys     a tuple of `SpecKey`, in the order of printing, without `m` and `variant`
///     kSamples  the specs that `blockjit check` runs when it is given none
///     check     throws `invalid_spec` if the fields describe nothing that can exist
template <typename Fields>
struct OpDescriptor;

struct OpDefaults {
  /// Whether the op multiplies by weights. Then they may be packed, and `bench` compares it with
  /// the roofline rather than with `memcpy`.
  static constexpr bool kHasWeights = false;
  /// Further samples, which reach kernels that only a GPU has.
  static constexpr std::array<const char*, 0> kGpuSamples{};

  /// A *composite* spec runs the binaries of simpler specs, its parts, with the first GEMM first.
  /// Its own binary, if it has one, holds only the epilogue. Any other spec has no parts.
  template <typename Fields>
  static std::vector<Spec> parts(const Fields& /*spec*/, Target /*target*/) {
    return {};
  }

  /// See `cpu_only_feature` and `gpu_only_feature`.
  template <typename Fields>
  static std::string_view cpu_only(const Fields& /*spec*/) {
    return {};
  }
  template <typename Fields>
  static std::string_view gpu_only(const Fields& /*spec*/) {
    return {};
  }
};

/// Calls `visit(key)` for each of an op's keys, in order.
template <typename Fields, typename Visit>
constexpr void each_key([[maybe_unused]] const Visit& visit) {
  std::apply([&](const auto&... keys) { (visit(keys), ...); }, OpDescriptor<Fields>::kKeys);
}

template <typename Constants>
struct RecipeOf;

namespace ir {
struct Constants;
using Recipe = RecipeOf<Constants>;
}  // namespace ir

namespace cuda {
class Constants;
using Recipe = RecipeOf<Constants>;
}  // namespace cuda

namespace measure {
class Problem;
struct Setting;
}  // namespace measure

}  // namespace blockjit
