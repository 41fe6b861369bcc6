// The table of back ends, and the plan that they make together. Nothing else in this folder
// includes theirs.

#include <fmt/ranges.h>

#include "codegen/any_spec.hpp"
#include "codegen/cuda/backend.hpp"
#include "codegen/fail.hpp"
#include "codegen/llvm/backend.hpp"
#include "codegen/plan.hpp"
#include "codegen/text.hpp"
#include "codegen/x86/planner.hpp"

namespace blockjit {
namespace {

std::size_t pinned_variant(const Plan& plan, const Spec& spec, Target target) {
  const std::string name = variant_of(spec);
  std::vector<std::string_view> names;
  for (std::size_t i = 0; i < plan.variants.size(); ++i) {
    if (plan.variants[i].name == name) return i;
    names.push_back(plan.variants[i].name);
  }
  fail(ErrorCode::invalid_spec, "{}: variant is {}, but {} has only: {}", name_of(spec.op()),
       quote(name), target.name(), fmt::join(names, " "));
}

void narrow(Plan& plan, const Spec& spec, Target target) {
  const MRange m = m_of(spec);
  if (!variant_of(spec).empty()) {
    plan.buckets = {{.m = m, .variant = pinned_variant(plan, spec, target)}};
  }
  for (Bucket& bucket : plan.buckets) bucket.m = overlap(bucket.m, m);
  std::erase_if(plan.buckets, [](const Bucket& bucket) { return bucket.m.min > bucket.m.max; });
}

}  // namespace

std::vector<const Backend*> backends() {
  return {&x86::backend(), &ir::backend(), &cuda::backend()};
}

Plan make_plan(const Spec& spec, Target target, Vendor vendor) {
  Plan all;
  for (const Backend* backend : backends()) {
    if (!backend->serves(spec, target)) continue;
    Plan plan = backend->plan(spec, target, vendor);
    if (all.variants.empty()) {
      all = std::move(plan);
    } else {
      std::ranges::move(plan.variants, std::back_inserter(all.variants));
    }
  }
  if (all.variants.empty()) {
    fail(ErrorCode::unsupported, "no kernel for '{}' on {}", to_string(spec), target.name());
  }
  narrow(all, spec, target);
  return all;
}

}  // namespace blockjit
