#pragma once

#include <string_view>

#include "codegen/plan.hpp"
#include "runtime/base/log.hpp"

namespace blockjit {

/// Appends the symbols of a binary loaded at `base` to /tmp/perf-PID.map, where `perf report`
/// looks for the names of generated code. A failure is only logged.
void add_to_perf_map(const Binary& binary, std::uintptr_t base, std::string_view config,
                     const Log& log);

}  // namespace blockjit
