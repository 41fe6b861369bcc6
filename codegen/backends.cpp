// The table of back ends, and the plan that they make together. Nothing else in this folder
// includes theirs.

#include <fmt/ranges.h>

#include "codegen/any_spec.hpp"
#include "codegen/arm/backend.hpp"
#include "codegen/cuda/backend.hpp"
#include "codegen/fail.hpp"
#include "codegen/llvm/backend.hpp"
#include "codegen/plan.hpp"
#include "codegen/target_table.hpp"
#include "codegen/text.hpp"
#include "codegen/user/backends.hpp"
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
  MRange m = m_of(spec);
  // However many rows the call has, a group may have few.
  if (spec.op() == Op::gemm && spec.gemm().groups) m.min = 1;
  if (!variant_of(spec).empty()) {
    plan.buckets = {{.m = m, .variant = pinned_variant(plan, spec, target)}};
  }
  for (Bucket& bucket : plan.buckets) bucket.m = overlap(bucket.m, m);
  std::erase_if(plan.buckets, [](const Bucket& bucket) { return bucket.m.min > bucket.m.max; });
}

Plan composite_plan(const Spec& spec, Target target, Chip chip, std::vector<Spec> parts) {
  Plan plan = (is_cuda(target) ? cuda::backend() : ir::backend()).plan(spec, target, chip);
  plan.parts = std::move(parts);
  return plan;
}

}  // namespace

std::vector<const Backend*> backends() {
  return {&x86::backend(),      &arm::backend(),  &ir::backend(),
          &user::cpu_backend(), &cuda::backend(), &user::cuda_backend()};
}

Plan make_plan(const Spec& spec, Target target, Chip chip) {
  if (const bool is_gpu = is_cuda(target); !suits(spec, is_gpu)) {
    fail(ErrorCode::unsupported, "no kernel for '{}' on {}: {} run only on {}", to_string(spec),
         target.name(), is_gpu ? cpu_only_feature(spec) : gpu_only_feature(spec),
         is_gpu ? "CPUs" : "GPUs");
  }
  if (std::vector<Spec> parts = parts_of(spec, target); !parts.empty())
    return composite_plan(spec, target, chip, std::move(parts));
  Plan all;
  for (const Backend* backend : backends()) {
    if (!backend->serves(spec, target)) continue;
    Plan plan = backend->plan(spec, target, chip);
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

std::optional<std::size_t> find_variant(Plan& plan, const Spec& spec, Target target, Chip chip,
                                        const std::string& name) {
  const auto listed = std::ranges::find(plan.variants, name, &Variant::name);
  if (listed != plan.variants.end()) return listed - plan.variants.begin();
  if (!is_cuda(target) || !plan.parts.empty()) return std::nullopt;
  try {
    Plan pinned = make_plan(with_choice(spec, m_of(spec), name), target, chip);
    plan.variants.push_back(std::move(pinned.variants[pinned.buckets.front().variant]));
    return plan.variants.size() - 1;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::invalid_spec) throw;
    return std::nullopt;
  }
}

std::vector<std::string> variant_names(const Spec& spec, Target target, Chip chip) {
  const Plan plan = make_plan(spec, target, chip);
  std::vector<std::string> names;
  if (plan.parts.empty()) {
    for (const Variant& variant : plan.variants) names.push_back(variant.name);
    return names;
  }
  // A pinned variant runs every GEMM among the parts, so each must have it.
  names = variant_names(plan.parts.front(), target, chip);
  for (const Spec& part : std::span(plan.parts).subspan(1)) {
    if (!has_weights(part)) continue;
    const std::vector<std::string> own = variant_names(part, target, chip);
    std::erase_if(names, [&](const auto& name) { return std::ranges::count(own, name) == 0; });
  }
  return names;
}

}  // namespace blockjit
