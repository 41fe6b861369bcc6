#include <algorithm>

#include "codegen/any_spec.hpp"
#include "codegen/fail.hpp"
#include "codegen/target_table.hpp"
#include "tools/cli/commands.hpp"

namespace blockjit::cli {

bool Arguments::has_specs() const {
  return !specs.empty() || !manifests.empty() || !models.empty();
}

std::vector<ManifestLine> Arguments::all_lines() const {
  std::vector<ManifestLine> all;
  for (const std::string& text : specs) {
    if (const auto op = op_named(text)) {
      fail(ErrorCode::invalid_spec, "put each spec in quotes: '{} {}=...'", text,
           op == Op::user_template ? "file" : "k");
    }
    if (text.find('=') == std::string::npos && (text.ends_with(".cpp") || text.ends_with(".cu")))
      fail(ErrorCode::invalid_spec, "name a template by a spec: 'template file={} ...'", text);
    all.push_back({.spec = Spec::parse(text)});
  }
  std::vector<ManifestLine> listed;
  for (const std::string& path : manifests) {
    std::ranges::move(read_manifest_lines(path), std::back_inserter(listed));
  }
  for (const std::string& path : models) {
    for (const Spec& spec : model_specs(path, model)) listed.push_back({.spec = spec});
  }
  // A GPU runs a model's experts on its dense GEMMs, so it passes over the CPU's own specs.
  const auto is_cpu = [](const std::string& name) { return !is_cuda(Target(name)); };
  const bool has_cpu =
      targets.empty() ? !named_device().is_cuda() : std::ranges::any_of(targets, is_cpu);
  if (!has_cpu) {
    const DeviceFilter filter(specs_of(listed));
    std::erase_if(listed, [&](const ManifestLine& line) { return filter.skips(line.spec, true); });
  }
  std::ranges::move(listed, std::back_inserter(all));
  if (all.empty()) {
    fail(ErrorCode::invalid_argument,
         "there are no specs; give one in quotes, a --manifest that holds one, or a --model");
  }
  return all;
}

std::vector<Spec> Arguments::all_specs() const { return specs_of(all_lines()); }

std::vector<Spec> Arguments::device_specs(const Runtime& for_device) const {
  const std::vector<ManifestLine> lines = all_lines();
  const Target target = for_device.target(named_device());
  std::vector<ManifestLine> served;
  const DeviceFilter filter(specs_of(lines));
  for (const ManifestLine& line : lines) {
    if (!line.origin.empty() && filter.skips(line.spec, is_cuda(target))) {
      fmt::print(stderr, "blockjit: {}skipped, since it is not for {}\n", line.origin,
                 target.name());
      continue;
    }
    try {
      static_cast<void>(for_device.variants(line.spec, named_device()));
      served.push_back(line);
    } catch (const Error& error) {
      if (!line.target || *line.target == target)
        throw Error(error.code(), line.origin + error.what());
      fmt::print(stderr, "blockjit: {}skipped, since it is for {}\n", line.origin,
                 line.target->name());
    }
  }
  if (served.empty())
    fail(ErrorCode::invalid_argument, "every spec is for another target than {}", target.name());
  return specs_of(served);
}

Device Arguments::named_device() const { return Device::parse(device.value_or("cpu")); }

std::vector<Target> Arguments::all_targets(const Runtime& for_device) const {
  const Device named = named_device();
  std::vector<Target> all;
  for (const std::string& name : targets) {
    if (const Target target(name); std::ranges::count(all, target) == 0) all.push_back(target);
  }
  if (all.empty()) all.push_back(for_device.target(named));
  return all;
}

void Arguments::print_table(const std::string& line) const {
  std::FILE* stream = json ? stderr : stdout;
  fmt::print(stream, "{}\n", line);
  std::fflush(stream);
}

}  // namespace blockjit::cli
