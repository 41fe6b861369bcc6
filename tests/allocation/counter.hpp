#pragma once

// These tests are a program of their own, because it replaces malloc. It uses the shared library,
// as a host does.

namespace blockjit::test {

/// How many there have been, leaving out the CUDA driver's own.
int allocations();

}  // namespace blockjit::test
