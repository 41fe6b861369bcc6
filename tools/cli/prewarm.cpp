#include <atomic>

#include <blockjit/error.hpp>

#include "runtime/cpu/openmp_executor.hpp"
#include "runtime/settings.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/json.hpp"

namespace blockjit::cli {

int prewarm(const Arguments& arguments) {
  const std::vector<Spec> specs = arguments.all_specs();
  Runtime runtime(arguments.runtime);
  const std::vector<Target> targets = arguments.all_targets(runtime);

  // One spec that fails does not stop the others.
  std::vector<std::string> errors(specs.size() * targets.size());
  std::atomic<bool> bad_spec = false;
  OpenMpExecutor jobs(arguments.jobs);
  for_each_index(jobs, std::ssize(errors), [&](std::size_t job) {
    try {
      runtime.prewarm(specs[job / targets.size()], targets[job % targets.size()]);
    } catch (const Error& error) {
      errors[job] = error.what();
      if (error.code() == ErrorCode::invalid_spec) bad_spec = true;
    } catch (const std::exception& error) {
      errors[job] = error.what();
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
