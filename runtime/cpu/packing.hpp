#pragma once

#include <cstddef>
#include <span>

#include <blockjit/executor.hpp>
#include <blockjit/spec.hpp>
#include <blockjit/target.hpp>
#include <blockjit/tensor_view.hpp>

#include "runtime/base/view_check.hpp"

namespace blockjit {

// Packed bytes are a header, which names the target, dtype and shape, and then a `PackedLayout`
// for each matrix.

/// Checks `codes`, and returns the size of their packed form.
std::size_t packed_size(const TensorView& codes, Target target);

/// Checks `memory`, fills the start of it, and returns that part.
std::span<std::byte> pack_into(std::span<std::byte> memory, const TensorView& codes, Target target,
                               Executor& executor);

/// The reverse. `codes` must be like those that were packed, but may have other strides.
void unpack_into(const TensorView& codes, std::span<const std::byte> packed, Target target,
                 Executor& executor);

/// Each matrix's first strip, if `packed` was made for this target and these weights. Otherwise an
/// error that starts with `name`.
ViewCheck::Stack packed_stack(std::string_view name, std::span<const std::byte> packed,
                              Target target, const GemmSpec& spec);

}  // namespace blockjit
