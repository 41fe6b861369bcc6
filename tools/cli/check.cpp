#include <set>

#include "codegen/any_spec.hpp"
#include "codegen/plan.hpp"
#include "runtime/loader.hpp"
#include "runtime/measure/problem.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/json.hpp"

namespace blockjit::cli {
namespace {

/// Enough to reach each variant that a handle holds.
std::set<std::int64_t> sizes_in(const MRange& range) {
  std::set<std::int64_t> sizes;
  for (const std::int64_t m : {1, 2, 3, 4, 5, 6, 37, 131}) {
    sizes.insert(std::clamp(m, range.min, range.max));
  }
  return sizes;
}

std::unique_ptr<measure::Problem> problem_of(Runtime& runtime, const Spec& spec,
                                             measure::GpuStream* gpu) {
  measure::Setting setting{.runtime = runtime, .gpu = gpu, .copies = measure::Copies::one};
  if (measure::can_be_packed(spec, gpu != nullptr))
    setting.weights.push_back(measure::Weights::packed);
  return measure::problem_for(spec, setting);
}

/// Throws if a result is wrong.
void check_kernel(measure::Problem& problem, const Spec& spec) {
  std::optional<measure::Entrant> entrant;  // It keeps the handle alive from one M to the next.
  for (const std::int64_t m : sizes_in(m_of(spec))) {
    problem.set_m(m);
    entrant = problem.enter(spec);
  }
}

/// The problems' views are aligned, so the variant for others is reached by pinning it.
void check_unaligned(Runtime& runtime, const Spec& spec, measure::GpuStream& gpu) {
  const Target target = runtime.target(gpu.device());
  const std::vector<Spec> parts = parts_of(spec, target);
  const Plan plan = make_plan(parts.empty() ? spec : parts.front(), target, Chip{});
  if (!plan.unaligned || !variant_of(spec).empty()) return;
  const Loader::Unrecorded unrecorded;
  const Spec pinned = with_choice(spec, m_of(spec), plan.variants[*plan.unaligned].name);
  check_kernel(*problem_of(runtime, pinned, &gpu), pinned);
}

/// A template's other variants are checked too, since the one that a handle runs may be the very
/// reference. One that cannot be built here is passed over.
void check_variants(Runtime& runtime, measure::Problem& problem, const Spec& spec, Device device) {
  if (spec.op() != Op::user_template || !variant_of(spec).empty()) return;
  const Loader::Unrecorded unrecorded;
  for (const std::string& name : runtime.variants(spec, device)) {
    try {
      check_kernel(problem, with_choice(spec, m_of(spec), name));
    } catch (const Error& error) {
      using enum ErrorCode;
      if (error.code() != compile_failed && error.code() != not_cached &&
          error.code() != unsupported)
        throw;
      fmt::print(stderr, "blockjit: variant {} is left out: {}\n", name, error.what());
    }
  }
}

std::vector<Spec> every_family(const Runtime& runtime, Device device) {
  std::vector<const char*> families;
  each_op([&]<typename Fields>(const Fields& /*defaults*/) {
    std::ranges::copy(OpDescriptor<Fields>::kSamples, std::back_inserter(families));
    if (device.is_cuda())
      std::ranges::copy(OpDescriptor<Fields>::kGpuSamples, std::back_inserter(families));
  });
  std::vector<Spec> specs;
  for (const char* text : families) {
    const Spec spec = Spec::parse(text);
    if (device.is_cuda() && !cpu_only_feature(spec).empty()) continue;
    for (const std::string& name : runtime.variants(spec, device))
      specs.push_back(with_choice(spec, {}, name));
  }
  return specs;
}

}  // namespace

int check(const Arguments& arguments) {
  const bool has_specs = arguments.has_specs();
  RuntimeOptions options = arguments.runtime;
  // The built-in kernels are of no use to anything else, so they go in no cache unasked.
  if (!has_specs && !options.cache_dir) options.cache_dir = "";
  if (!has_specs) options.record = "";
  Runtime runtime(options);
  const Device device = arguments.named_device();
  const Target target = runtime.target(device);
  const auto gpu = device.is_cuda() ? measure::GpuStream::open(device) : nullptr;

  Json rows = Json::array();
  int failed = 0;
  for (const Spec& spec :
       has_specs ? arguments.device_specs(runtime) : every_family(runtime, device)) {
    Json row{{"spec", to_string(spec)}, {"target", target.name()}, {"passed", true}};
    try {
      const auto problem = problem_of(runtime, spec, gpu.get());
      check_kernel(*problem, spec);
      check_variants(runtime, *problem, spec, device);
      if (gpu) check_unaligned(runtime, spec, *gpu);
    } catch (const std::exception& error) {
      fmt::print(stderr, "blockjit: {}\n", error.what());
      row["passed"] = false;
      row["problem"] = error.what();
      ++failed;
    }
    if (!arguments.json) {
      const bool passed = row["passed"].get<bool>();
      fmt::print("{:<8}{}\n", passed ? "ok" : "FAILED", to_string(spec));
      if (passed && spec.op() == Op::user_template)
        fmt::print("{:<8}This compares its variants, and cannot tell whether they are right.\n",
                   "");
    }
    rows.push_back(row);
  }
  if (arguments.json) {
    print_json(rows);
  } else {
    fmt::print("{} passed, {} failed, on {}\n", rows.size() - failed, failed, target.name());
  }
  return failed == 0 ? 0 : kFailure;
}

}  // namespace blockjit::cli
