#pragma once

#include <blockjit/quantize.hpp>

/// Each of these takes the arguments of a valid call, and writes the bytes that a kernel must.
namespace blockjit::reference {

void quantize(const QuantizeSpec& spec, const QuantizeArgs& args);
void dequantize(const DequantizeSpec& spec, const DequantizeArgs& args);
/// For a stack of `matrices`, each of `m` rows.
void relayout(const RelayoutSpec& spec, const RelayoutArgs& args, std::int64_t m,
              std::int64_t matrices);

}  // namespace blockjit::reference
