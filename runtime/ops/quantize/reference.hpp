#pragma once

#include <blockjit/quantize.hpp>

namespace blockjit::reference {

void quantize(const QuantizeSpec& spec, const QuantizeArgs& args);

}  // namespace blockjit::reference
