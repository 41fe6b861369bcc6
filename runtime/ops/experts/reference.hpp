#pragma once

#include <blockjit/experts.hpp>

#include "runtime/ops/gemm/reference.hpp"

namespace blockjit::reference {

/// The output's rows for `tokens`, one after another, in float64. The only rounding is that of the
/// gate's results to the spec's `a`.
std::vector<double> experts(const ExpertsSpec& spec, const ExpertsArgs& args,
                            const Indices& tokens);

/// The relative error that a right result may have.
double tolerance(const ExpertsSpec& spec);

}  // namespace blockjit::reference
