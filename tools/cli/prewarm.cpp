#include "runtime/prewarm.hpp"

#include <array>
#include <set>

#include "codegen/target_table.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/json.hpp"
#include "tools/cli/progress_line.hpp"
#include "tools/cli/shown.hpp"

namespace blockjit::cli {
namespace {

/// With the series of the first Linux driver that has it, which is how `nvidia-smi` names one.
std::string driver_text(int cuda) {
  constexpr std::array<std::pair<int, int>, 10> kSeries{{{12000, 525},
                                                         {12010, 530},
                                                         {12020, 535},
                                                         {12030, 545},
                                                         {12040, 550},
                                                         {12050, 555},
                                                         {12060, 560},
                                                         {12080, 570},
                                                         {12090, 575},
                                                         {13000, 580}}};
  const auto* found = std::ranges::find(kSeries, cuda, &std::pair<int, int>::first);
  const std::string version = "for CUDA " + cuda_version_text(cuda);
  return found == kSeries.end() ? "one " + version : fmt::format("{}, {}", found->second, version);
}

/// With no specs, those of the folder's own manifest.
std::vector<ManifestLine> lines_of(const Arguments& arguments, const Runtime& runtime) {
  const std::filesystem::path own = runtime.cache_dir() / kFolderManifest;
  std::error_code ignored;
  const bool rebuilds =
      !arguments.has_specs() && !runtime.cache_dir().empty() && exists(own, ignored);
  return rebuilds ? read_manifest_lines(own) : arguments.all_lines();
}

int print_manifest(const Arguments& arguments, const std::vector<ManifestLine>& lines) {
  Json texts = Json::array();
  std::set<std::string> seen;
  for (const ManifestLine& line : lines) {
    if (seen.insert(line.text()).second) texts.push_back(line.text());
  }
  if (arguments.json) {
    print_json(texts);
  } else {
    for (const Json& line : texts) fmt::print("{}\n", text(line));
  }
  return 0;
}

PrewarmReport run(const Arguments& arguments, Runtime& runtime,
                  const std::vector<ManifestLine>& lines) {
  ProgressLine line;
  PrewarmOptions options{.jobs = arguments.jobs, .keep_going = true};
  if (!arguments.targets.empty() || arguments.device)
    options.targets = arguments.all_targets(runtime);
  options.progress = [&](std::int64_t done, std::int64_t total) {
    line.show(fmt::format("{} of {}, {:.1f} s", done, counted(total, "variant"), line.seconds()),
              done == total);
  };
  return prewarm_lines(runtime, lines, options);
}

}  // namespace

int prewarm(const Arguments& arguments) {
  Runtime runtime(arguments.runtime);
  const std::vector<ManifestLine> lines = lines_of(arguments, runtime);
  if (arguments.print_manifest) return print_manifest(arguments, lines);

  const PrewarmReport report = run(arguments, runtime, lines);
  for (const std::string& failure : report.failures) fmt::print(stderr, "blockjit: {}\n", failure);
  const std::string folder = runtime.cache_dir().string();
  const int driver = report.oldest_driver;
  if (arguments.json) {
    print_json({{"compiled", report.compiled},
                {"cached", report.cached},
                {"failed", report.failures.size()},
                {"oldest_driver", driver == 0 ? Json() : Json(cuda_version_text(driver))},
                {"cache_dir", folder}});
  } else {
    fmt::print("{} compiled, {} cached, {} failed, in {}\n", report.compiled, report.cached,
               report.failures.size(), folder);
    if (driver != 0) fmt::print("The oldest driver that loads them is {}\n", driver_text(driver));
  }
  return report.failures.empty() ? 0 : kFailure;
}

}  // namespace blockjit::cli
