#include <mutex>

#include <blockjit/error.hpp>

#include "codegen/any_spec.hpp"
#include "codegen/target_table.hpp"
#include "runtime/cpu/openmp_executor.hpp"
#include "runtime/settings.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/json.hpp"

namespace blockjit::cli {
namespace {

struct Job {
  std::size_t request;  ///< Which spec and target it is a part of.
  Spec spec;
  Target target;
};

/// NVRTC takes long enough to be worth a job for each variant. Each part also holds the variant for
/// unaligned views, which the runtime compiles and counts once.
std::vector<Spec> parts_of(const Spec& spec, Target target) try {
  if (!is_cuda(target)) return {spec};
  const Plan plan = make_plan(spec, target, Vendor::other);
  std::vector<Spec> parts;
  for (const std::size_t index : plan.used_variants()) {
    parts.push_back(with_choice(spec, m_of(spec), plan.variants[index].name));
  }
  return parts;
} catch (const Error&) {
  return {spec};  // Its job meets the same error, and reports it.
}

}  // namespace

int prewarm(const Arguments& arguments) {
  const std::vector<Spec> specs = arguments.all_specs();
  Runtime runtime(arguments.runtime);
  const std::vector<Target> targets = arguments.all_targets(runtime);

  // One spec that fails does not stop the others, and is one failure however many jobs it has.
  std::vector<std::string> errors(specs.size() * targets.size());
  std::vector<Job> jobs;
  for (std::size_t i = 0; i < errors.size(); ++i) {
    const Target target = targets[i % targets.size()];
    for (const Spec& part : parts_of(specs[i / targets.size()], target))
      jobs.push_back({i, part, target});
  }
  std::mutex errors_mutex;
  bool bad_spec = false;
  OpenMpExecutor executor(arguments.jobs);
  for_each_index(executor, std::ssize(jobs), [&](std::size_t index) {
    const Job& job = jobs[index];
    try {
      runtime.prewarm(job.spec, job.target);
    } catch (const std::exception& error) {
      const std::scoped_lock lock(errors_mutex);
      errors[job.request] = error.what();
      const auto* ours = dynamic_cast<const Error*>(&error);
      if (ours != nullptr && ours->code() == ErrorCode::invalid_spec) bad_spec = true;
    }
  });
  std::erase(errors, "");
  for (const std::string& error : errors) fmt::print(stderr, "blockjit: {}\n", error);

  const CacheCounts counts = runtime.counts();
  const std::string folder = Settings(arguments.runtime).cache_dir.string();
  if (arguments.json) {
    print_json({{"compiled", counts.compiled},
                {"cached", counts.cached},
                {"failed", errors.size()},
                {"cache_dir", folder}});
  } else {
    fmt::print("{} compiled, {} cached, {} failed, in {}\n", counts.compiled, counts.cached,
               errors.size(), folder);
  }
  if (bad_spec) return kBadUsage;
  return errors.empty() ? 0 : kFailure;
}

}  // namespace blockjit::cli
