#pragma once

#include "codegen/plan.hpp"

/// The back ends that compile users' own templates.
namespace blockjit::user {

const Backend& cpu_backend();
const Backend& cuda_backend();

}  // namespace blockjit::user
