#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include <blockjit/spec.hpp>

#include "codegen/template/opened.hpp"

namespace blockjit::user {

/// One variant of a template: a value for each of its constants, and what follows from those.
struct Instance {
  Template source;
  std::string name;
  std::vector<Value> constants;  ///< In the order of their declarations.
  /// The constants' values. For the rest, it has the sizes' samples and the scalars' defaults.
  Slots slots{};
  std::vector<Format> formats{};  ///< For each argument. Only a tensor's means anything.

  [[nodiscard]] const Declarations& declared() const {
    return Template::State::of(source).declarations;
  }
  /// With every constant given, and so with no other variant.
  [[nodiscard]] TemplateSpec spec() const;
};

/// The variants of a checked spec: each combination of the swept constants that it leaves open. The
/// default, which has the first value of each, comes first.
std::vector<Instance> instances_of(const TemplateSpec& spec);

/// The spec of the variant that the others must agree with.
TemplateSpec reference_of(const TemplateSpec& spec);

/// Up to three extents, such as a grid's. Those that are left out are 1.
using Extents = std::array<std::int64_t, 3>;
Extents evaluate(const std::vector<Expression>& extents, const Slots& slots);

}  // namespace blockjit::user
