#include "codegen/plan.hpp"

#include "codegen/fail.hpp"
#include "codegen/text.hpp"
#include "codegen/x86/planner.hpp"

namespace blockjit {
namespace {

std::size_t find_variant(const Plan& plan, const std::string& name, Target target) {
  std::string names;
  for (std::size_t i = 0; i < plan.variants.size(); ++i) {
    if (plan.variants[i].name == name) return i;
    names += " " + plan.variants[i].name;
  }
  fail(ErrorCode::invalid_spec, "gemm: variant is {}, but {} has only:{}", quote(name),
       target.name(), names);
}

void narrow(Plan& plan, const GemmSpec& spec, Target target) {
  if (!spec.variant.empty()) {
    plan.buckets = {{.m = spec.m, .variant = find_variant(plan, spec.variant, target)}};
  }
  for (Bucket& bucket : plan.buckets) {
    bucket.m = {std::max(bucket.m.min, spec.m.min), std::min(bucket.m.max, spec.m.max)};
  }
  std::erase_if(plan.buckets, [](const Bucket& bucket) { return bucket.m.min > bucket.m.max; });
}

}  // namespace

std::vector<const Backend*> backends() { return {&x86::backend()}; }

Plan make_plan(const Spec& spec, Target target, Vendor vendor) {
  std::string refusal;
  for (const Backend* backend : backends()) {
    refusal = backend->refusal(spec, target);
    if (!refusal.empty()) continue;
    Plan plan = backend->plan(spec, target, vendor);
    narrow(plan, spec.gemm(), target);
    return plan;
  }
  fail(ErrorCode::unsupported, "no kernel for '{}' on {}: {}", to_string(spec), target.name(),
       refusal);
}

std::string config_text(const Spec& spec, Target target, const Variant& variant) {
  GemmSpec pinned = spec.gemm();
  pinned.m = {};
  pinned.variant = variant.name;
  return fmt::format("{} target={}", to_string(pinned), target.name());
}

}  // namespace blockjit
