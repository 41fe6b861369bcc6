#include <algorithm>
#include <set>

#include "codegen/any_spec.hpp"
#include "codegen/fail.hpp"
#include "runtime/manifest.hpp"
#include "tools/cli/commands.hpp"

namespace blockjit::cli {

std::vector<Spec> Arguments::all_specs() const {
  std::vector<Spec> all;
  std::set<std::string> seen;
  const auto add = [&](const Spec& spec) {
    if (seen.insert(to_string(spec)).second) all.push_back(spec);
  };
  for (const std::string& text : specs) {
    if (op_named(text)) fail(ErrorCode::invalid_spec, "put each spec in quotes: '{} k=...'", text);
    add(Spec::parse(text));
  }
  for (const std::string& path : manifests) std::ranges::for_each(read_manifest(path), add);
  if (all.empty()) {
    fail(ErrorCode::invalid_argument,
         "there are no specs; give one in quotes, or a --manifest that holds one");
  }
  return all;
}

std::vector<Target> Arguments::all_targets(const Runtime& for_device) const {
  const Device named = Device::parse(device);
  std::vector<Target> all;
  for (const std::string& name : targets) {
    if (const Target target(name); std::ranges::count(all, target) == 0) all.push_back(target);
  }
  if (all.empty()) all.push_back(for_device.target(named));
  return all;
}

}  // namespace blockjit::cli
