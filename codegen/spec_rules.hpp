#pragma once

#include "codegen/any_spec.hpp"

namespace blockjit {

/// The same fields in canonical form. Throws `invalid_spec` if they describe nothing that can
/// exist.
AnySpec checked(AnySpec spec);

}  // namespace blockjit
