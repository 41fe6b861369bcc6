#pragma once

// Views of PyTorch's CPU tensors, made with as little Python as possible.

#include <algorithm>
#include <array>
#include <vector>

#include "borrowed.hpp"

namespace blockjit::python {

/// The start of DLPack's `DLPackExchangeAPI`, in its major version 1.
struct Exchange {
  std::uint32_t major;
  std::uint32_t minor;
  std::array<const void*, 4> unused;
  int (*describe)(void* tensor, nb::dlpack::dltensor* out);
};

/// Thrown for a tensor that the ops in Python must deal with.
struct Declined {};

struct Torch {
  nb::object module = nb::module_::import_("torch");
  nb::object tensor = module.attr("Tensor");
  nb::object parameter = module.attr("nn").attr("Parameter");
  nb::object empty = module.attr("empty");
  nb::object internals = module.attr("_C");
  nb::object get_num_threads = module.attr("get_num_threads");
  nb::object is_grad_enabled = module.attr("is_grad_enabled");
  nb::object requires_grad = nb::steal(PyUnicode_InternFromString("requires_grad"));
  nb::object forward_ad = nb::module_::import_("torch.autograd.forward_ad");
  nb::object dual_level = nb::steal(PyUnicode_InternFromString("_current_level"));
  nb::object is_neg = tensor.attr("is_neg");
  /// Each says whether some part of PyTorch must see the op.
  std::vector<nb::object> observers;
  /// Null if this PyTorch lacks anything that the shortcut needs, as those before 2.10 do.
  const Exchange* exchange = nullptr;

  Torch() {
    for (const auto& [owner, name] :
         {std::pair(internals, "_is_torch_function_mode_enabled"),
          std::pair(internals, "_len_torch_dispatch_stack"), std::pair(internals, "_is_tracing"),
          std::pair(nb::getattr(module, "autograd"), "_profiler_enabled")}) {
      if (!nb::hasattr(owner, name)) return;
      observers.push_back(owner.attr(name));
    }
    const nb::object capsule = nb::getattr(tensor, "__dlpack_c_exchange_api__", nb::none());
    if (PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api") == 0) return;
    const auto* found = static_cast<const Exchange*>(nb::borrow<nb::capsule>(capsule).data());
    if (found->major == 1 && found->describe != nullptr) exchange = found;
  }

  [[nodiscard]] bool is_observed() const {
    const auto says_so = [](const nb::object& ask) { return PyObject_IsTrue(ask().ptr()) != 0; };
    // Inside a dual level, any tensor may carry a tangent for forward-mode autograd.
    return std::ranges::any_of(observers, says_so) ||
           nb::cast<int>(forward_ad.attr(dual_level)) >= 0;
  }

  [[nodiscard]] bool records_gradient_of(nb::handle operand) const {
    return nb::cast<bool>(operand.attr(requires_grad)) && nb::cast<bool>(is_grad_enabled());
  }

  [[nodiscard]] TensorView view(nb::handle given, DType type) const {
    if (given.is_none()) return {};
    // A subclass may have no memory of its own.
    if (!given.type().is(tensor) && !given.type().is(parameter)) throw Declined();
    if (records_gradient_of(given)) throw Declined();
    nb::dlpack::dltensor described;
    if (exchange->describe(given.ptr(), &described) != 0) {
      PyErr_Clear();
      throw Declined();
    }
    if (described.device.device_type != nb::device::cpu::value) throw Declined();
    // DLPack drops the negative bit, which even a contiguous tensor can have. Bytes never do.
    if (described.dtype.bits > 8 && nb::cast<bool>(is_neg(given))) throw Declined();
    return view_of(described, type);
  }

  /// A new tensor with the leading dimensions of `input`, and `n` columns.
  [[nodiscard]] nb::object make(const Dims& input, std::int64_t n, nb::handle dtype) const {
    const nb::tuple shape =
        input.size() == 2 ? nb::make_tuple(input[0], n) : nb::make_tuple(input[0], input[1], n);
    return empty(shape, nb::arg("dtype") = dtype);
  }

  /// On a new thread, this is what passes PyTorch's thread count on to OpenMP.
  void pass_on_threads() const {
    thread_local const bool has_threads = get_num_threads().is_valid();
    static_cast<void>(has_threads);
  }
};

inline TensorView as_matrix(const TensorView& view) {
  const Dims& shape = view.shape();
  const Dims& strides = view.strides();
  if (shape.size() == 2) return view;
  if (shape[0] != 1 && shape[1] != 1 && strides[0] != shape[1] * strides[1]) throw Declined();
  return {const_cast<void*>(view.data()),
          view.dtype(),
          {shape[0] * shape[1], shape[2]},
          {strides[shape[1] == 1 ? 0 : 1], strides[2]}};
}

inline PackedWeights packed_in(const TensorView& bytes) {
  std::int64_t size = 1;
  for (std::size_t dim = bytes.shape().size(); dim-- > 0; size *= bytes.shape()[dim]) {
    if (bytes.strides()[dim] != size) throw Declined();
  }
  if (!bytes || bytes.dtype() != e8m0) throw Declined();
  return PackedWeights(
      {static_cast<const std::byte*>(bytes.data()), static_cast<std::size_t>(size)});
}

}  // namespace blockjit::python
