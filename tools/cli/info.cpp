#include "codegen/plan.hpp"
#include "runtime/cache/cache_folder.hpp"
#include "runtime/cpu/host.hpp"
#include "runtime/cpu/openmp_executor.hpp"
#include "runtime/settings.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/json.hpp"
#include "tools/measure/machine.hpp"

#include <blockjit/error.hpp>

namespace blockjit::cli {
namespace {

Json describe_cpu(const Settings& settings) {
  Json cpu{{"device", "cpu"},
           {"name", measure::cpu_name()},
           {"threads", OpenMpExecutor(settings.num_threads).threads()},
           {"target", nullptr}};
  try {
    cpu["target"] = host_target(settings.cpu_target).name();
  } catch (const Error& error) {
    cpu["problem"] = error.what();
  }
  return cpu;
}

Json describe_folder(const CacheFolder& folder, const char* use) {
  const std::filesystem::path& path = folder.path();
  const std::string distrust = folder.distrust();
  int entries = 0;
  std::error_code unreadable;
  for (const auto& file : std::filesystem::directory_iterator(path, unreadable)) {
    if (file.path().extension() == ".bjk") ++entries;
  }
  return {{"path", path.string()},
          {"use", distrust.empty() ? use : "not used: " + distrust},
          {"entries", entries}};
}

Json describe(const Settings& settings) {
  Json all{{"version", BLOCKJIT_VERSION}, {"generator", generator_hash()}, {"jit", settings.jit}};
  all["devices"].push_back(describe_cpu(settings));
  for (const Target target : Target::all()) {
    all["targets"].push_back({{"name", target.name()}, {"runs_here", host_runs(target)}});
  }
  for (const Backend* backend : backends()) {
    all["compilers"].push_back(
        {{"back_end", backend->name}, {"compiler", backend->compiler(settings.toolchain)}});
  }
  all["caches"] = Json::array();
  for (const auto& path : settings.cache_path)
    all["caches"].push_back(describe_folder(CacheFolder(path), "read-only"));
  if (!settings.cache_dir.empty())
    all["caches"].push_back(describe_folder(
        CacheFolder(settings.cache_dir, settings.cache_dir_is_default), "writable"));
  return all;
}

void print_text(const Json& all) {
  fmt::print("blockjit  {}, generator {}{}\n", text(all["version"]), text(all["generator"]),
             all["jit"].get<bool>() ? "" : ", compiling is off");
  for (const Json& device : all["devices"]) {
    fmt::print("device    {}: {}, {} threads, {}\n", text(device["device"]), text(device["name"]),
               text(device["threads"]),
               device.value("problem", "target " + text(device["target"])));
  }
  for (const Json& target : all["targets"]) {
    fmt::print("target    {}: {}\n", text(target["name"]),
               target["runs_here"].get<bool>() ? "runs here" : "can only be prewarmed here");
  }
  for (const Json& compiler : all["compilers"]) {
    fmt::print("compiler  {}: {}\n", text(compiler["back_end"]), text(compiler["compiler"]));
  }
  for (const Json& cache : all["caches"]) {
    fmt::print("cache     {} ({}), {} entries\n", text(cache["path"]), text(cache["use"]),
               text(cache["entries"]));
  }
  if (all["caches"].empty()) fmt::print("cache     none; set BLOCKJIT_CACHE_DIR\n");
}

}  // namespace

int info(const Arguments& arguments) {
  (arguments.json ? print_json : print_text)(describe(Settings(arguments.runtime)));
  return 0;
}

}  // namespace blockjit::cli
