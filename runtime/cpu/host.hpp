#pragma once

#include <optional>
#include <string>

#include <blockjit/target.hpp>

#include "codegen/plan.hpp"

namespace blockjit {

/// Whether this CPU has every feature of a target, with the operating system's support.
bool host_runs(Target target);

/// `wanted`, or else the best target that this CPU runs. Throws `unsupported` if it does not run.
Target host_target(const std::optional<Target>& wanted);

Vendor host_vendor();

/// The CPU's model name, with its family and model numbers. Tuning results are stored under it.
std::string host_name();

}  // namespace blockjit
