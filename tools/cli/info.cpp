#include "codegen/plan.hpp"
#include "codegen/target_table.hpp"
#include "runtime/base/settings.hpp"
#include "runtime/cache/cache_folder.hpp"
#include "runtime/cpu/host.hpp"
#include "runtime/cpu/openmp_executor.hpp"
#include "runtime/cuda/gpu.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/json.hpp"
#include "tools/cli/shown.hpp"

#include <blockjit/error.hpp>

namespace blockjit::cli {
namespace {

Json describe_cpu(const Settings& settings) {
  Json cpu{{"device", "cpu"},
           {"name", host_name()},
           {"threads", OpenMpExecutor(settings.num_threads).threads()},
           {"target", nullptr}};
  try {
    cpu["target"] = host_target(settings.cpu_target).name();
  } catch (const Error& error) {
    cpu["problem"] = error.what();
  }
  return cpu;
}

Json describe_gpu(Device device) {
  Json row{{"device", to_string(device)}};
  try {
    const cuda::Gpu gpu = cuda::find_gpu(device);
    row.update({{"name", gpu.name},
                {"sm", gpu.sm},
                {"sm_count", gpu.sm_count},
                {"driver", cuda_version_text(gpu.driver)},
                {"target", nullptr}});
    row["target"] = gpu.target().name();
    row["native_needs_tuning"] = has_feature(gpu.target(), Feature::native_needs_tuning);
  } catch (const Error& error) {
    row["problem"] = error.what();
  }
  return row;
}

/// With no GPU, one row says why.
std::vector<Json> describe_gpus() {
  std::vector<Json> rows;
  std::string problem = "the driver shows no GPU";
  try {
    for (int i = 0; i < cuda::gpu_count(); ++i) rows.push_back(describe_gpu(Device::cuda(i)));
  } catch (const Error& error) {
    problem = error.what();
  }
  if (rows.empty()) rows.push_back({{"device", "cuda"}, {"problem", problem}});
  return rows;
}

Json describe_compiler(const Backend& backend, const Toolchain& toolchain) {
  Json row{{"back_end", backend.name}, {"compiler", nullptr}};
  try {
    row["compiler"] = backend.compiler(toolchain);
  } catch (const Error& error) {
    row["problem"] = error.what();
  }
  return row;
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
  Json all{
      {"version", BLOCKJIT_VERSION_STRING}, {"generator", generator_hash()}, {"jit", settings.jit}};
  all["devices"].push_back(describe_cpu(settings));
  for (const Json& gpu : describe_gpus()) all["devices"].push_back(gpu);
  for (const Target target : Target::all()) {
    const auto has_it = [&](const Json& device) {
      return device.contains("target") && text(device["target"]) == target.name();
    };
    const bool runs =
        host_runs(target) || std::any_of(all["devices"].begin(), all["devices"].end(), has_it);
    all["targets"].push_back({{"name", target.name()}, {"runs_here", runs}});
  }
  std::set<std::string_view> listed;
  for (const Backend* backend : backends()) {
    if (!listed.insert(backend->name).second) continue;
    all["compilers"].push_back(describe_compiler(*backend, settings.toolchain));
  }
  all["caches"] = Json::array();
  for (const auto& path : settings.cache_path)
    all["caches"].push_back(describe_folder(CacheFolder(path), "read-only"));
  if (!settings.cache_dir.empty())
    all["caches"].push_back(describe_folder(
        CacheFolder(settings.cache_dir, settings.cache_dir_is_default), "writable"));
  return all;
}

std::string device_text(const Json& device) {
  if (!device.contains("name")) return text(device["problem"]);
  const std::string size =
      device.contains("threads")
          ? counted(device["threads"], "thread")
          : fmt::format("sm_{}, {}, driver for CUDA {}", text(device["sm"]),
                        counted(device["sm_count"], "SM"), text(device["driver"]));
  return fmt::format("{}, {}, {}", text(device["name"]), size,
                     device.value("problem", "target " + text(device["target"])));
}

void print_text(const Json& all) {
  fmt::print("blockjit  {}, generator {}{}\n", text(all["version"]), text(all["generator"]),
             all["jit"].get<bool>() ? "" : ", compiling is off");
  for (const Json& device : all["devices"]) {
    fmt::print("device    {}: {}\n", text(device["device"]), device_text(device));
    if (device.value("native_needs_tuning", false)) {
      fmt::print(
          "          its FP8 and FP4 tensor cores are used only where 'blockjit tune' has found "
          "their kernels right and faster\n");
    }
  }
  for (const Json& target : all["targets"]) {
    fmt::print("target    {}: {}\n", text(target["name"]),
               target["runs_here"].get<bool>() ? "runs here" : "can only be prewarmed here");
  }
  for (const Json& compiler : all["compilers"]) {
    fmt::print("compiler  {}: {}\n", text(compiler["back_end"]),
               compiler.value("problem", text(compiler["compiler"])));
  }
  for (const Json& cache : all["caches"]) {
    fmt::print("cache     {} ({}), {}\n", text(cache["path"]), text(cache["use"]),
               counted(cache["entries"], "entry", "entries"));
  }
  if (all["caches"].empty()) fmt::print("cache     none; set BLOCKJIT_CACHE_DIR\n");
}

}  // namespace

int info(const Arguments& arguments) {
  (arguments.json ? print_json : print_text)(describe(Settings(arguments.runtime)));
  return 0;
}

}  // namespace blockjit::cli
