#pragma once

#include <nanobind/ndarray.h>

#include <string_view>
#include <vector>

#include <blockjit/kernel.hpp>
#include <blockjit/operand.hpp>

#include "bindings.hpp"

namespace blockjit::python {

/// Views of Python's tensors for one call, with no copy: PyTorch's, and any that have DLPack or
/// the buffer protocol. Errors start with `name`.
///
/// Bytes stand for any type that is no wider, and uint16 for bf16, since NumPy has none of them.
/// Python's FP4 shapes count bytes, and those of the views count elements.
class Borrowed {
 public:
  /// `stream` is the call's. A library whose tensor is on a GPU is asked to make it wait for that.
  explicit Borrowed(std::uintptr_t stream = 0) : stream_(stream) {}

  /// None gives no view. A tensor of another type keeps it, for the kernel to reject.
  TensorView view(std::string_view name, nb::handle tensor, DType type);

  /// Dense bytes.
  Workspace bytes(std::string_view name, nb::handle tensor);

 private:
  std::uintptr_t stream_;
  std::vector<nb::ndarray<nb::ro>> imported_;
};

/// The same for a tensor in the CPU's memory that DLPack describes, with errors that name nothing.
TensorView view_of(const nb::dlpack::dltensor& tensor, DType type);

}  // namespace blockjit::python
