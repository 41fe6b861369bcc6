#pragma once

#include <blockjit/quantize.hpp>

namespace blockjit::reference {

/// For a stack of `matrices`, each of `m` rows.
void relayout(const RelayoutSpec& spec, const RelayoutArgs& args, std::int64_t m,
              std::int64_t matrices);

}  // namespace blockjit::reference
