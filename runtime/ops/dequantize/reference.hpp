#pragma once

#include <blockjit/quantize.hpp>

namespace blockjit::reference {

void dequantize(const DequantizeSpec& spec, const DequantizeArgs& args);

}  // namespace blockjit::reference
