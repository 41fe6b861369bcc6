#pragma once

#include <optional>

#include <blockjit/target.hpp>

#include "codegen/plan.hpp"

namespace blockjit {

/// Whether this CPU has every feature of a target, with the operating system's support.
bool host_runs(Target target);

/// `wanted`, or else the best target that this CPU runs. Throws `unsupported` if it does not run.
Target host_target(const std::optional<Target>& wanted);

Vendor host_vendor();

}  // namespace blockjit
