#include "borrowed.hpp"

#include <nanobind/stl/string.h>

#include <algorithm>
#include <array>
#include <unordered_map>

#include <blockjit/error.hpp>

namespace blockjit::python {
namespace {

using Code = nb::dlpack::dtype_code;

struct ElementType {
  std::string_view name;  ///< PyTorch's.
  Code code;
  int bits;
  std::optional<DType> type;  ///< None if it is only bits.
};

/// Each of our types, and then those that carry their bits where a library lacks them.
constexpr auto kElementTypes = [] {
  std::array<ElementType, kDTypes.size() + 2> all{};
  auto* next = all.begin();
  for (const DTypeTraits& row : kDTypes) {
    *next++ = {row.torch_name, static_cast<Code>(row.dlpack_code), std::max(row.bits, 8), row.type};
  }
  *next++ = {"uint8", Code::UInt, 8, {}};
  *next = {"uint16", Code::UInt, 16, {}};
  return all;
}();

/// A tensor as Python has it.
struct Found {
  void* data = nullptr;
  const ElementType* element = nullptr;  ///< Null if it is none of those.
  std::size_t rank = 0;
  std::array<std::int64_t, Dims::kMaxRank> shape{};
  std::array<std::int64_t, Dims::kMaxRank> strides{};
  Device device = Device::cpu();
  bool writable = true;
};

[[noreturn]] void reject(std::string_view name, const std::string& problem) {
  throw Error(ErrorCode::invalid_argument, std::string(name) + " " + problem);
}

std::string text_of(nb::handle object) { return nb::cast<std::string>(nb::str(object)); }

std::size_t checked_rank(std::string_view name, std::size_t rank) {
  if (rank <= Dims::kMaxRank) return rank;
  reject(name, "has " + std::to_string(rank) + " dimensions, but a kernel takes at most 3");
}

bool is_torch_tensor(nb::handle object) {
  static nb::handle tensor_class;
  if (!tensor_class) {
    const nb::handle torch = PyDict_GetItemString(PyImport_GetModuleDict(), "torch");
    if (!torch || !nb::hasattr(torch, "Tensor")) return false;
    tensor_class = nb::getattr(torch, "Tensor").release();
  }
  return nb::isinstance(object, tensor_class);
}

const ElementType* element_of_torch(nb::handle dtype) {
  // PyTorch's dtypes are made once, and never freed.
  static std::unordered_map<PyObject*, const ElementType*> known;
  if (const auto found = known.find(dtype.ptr()); found != known.end()) return found->second;
  const std::string text = text_of(dtype);
  const auto* const row =
      std::ranges::find(kElementTypes, text.substr(text.find('.') + 1), &ElementType::name);
  return known[dtype.ptr()] = row == kElementTypes.end() ? nullptr : row;
}

// Through DLPack this takes several times as long, and fails on a tensor that requires a gradient.
Found from_torch(std::string_view name, nb::handle tensor) {
  Found found{.element = element_of_torch(tensor.attr("dtype"))};
  if (!nb::cast<bool>(tensor.attr("is_cpu"))) {
    const std::string device = text_of(tensor.attr("device"));
    if (!device.starts_with("cuda"))
      reject(name, "is on " + device + ", but must be on cpu or cuda");
    found.device = Device::parse(device);
  }
  if (nb::cast<bool>(tensor.attr("is_neg")()))
    reject(name, "has the negative bit, so its memory has the other sign. Call resolve_neg()");
  const auto shape = nb::borrow<nb::tuple>(tensor.attr("shape"));
  const auto strides = nb::cast<nb::tuple>(tensor.attr("stride")());
  found.rank = checked_rank(name, shape.size());
  for (std::size_t dim = 0; dim < found.rank; ++dim) {
    found.shape[dim] = nb::cast<std::int64_t>(shape[dim]);
    found.strides[dim] = nb::cast<std::int64_t>(strides[dim]);
  }
  found.data = PyLong_AsVoidPtr(tensor.attr("data_ptr")().ptr());
  return found;
}

const ElementType* element_of(const nb::dlpack::dtype& dtype) {
  const auto* const row = std::ranges::find_if(kElementTypes, [&](const ElementType& each) {
    return static_cast<Code>(dtype.code) == each.code && dtype.bits * dtype.lanes == each.bits;
  });
  return row == kElementTypes.end() ? nullptr : row;
}

/// What nanobind is to import. It would export a GPU's tensor itself, but with no stream, and
/// DLPack's producer needs ours in order to make it wait for work that is still writing the tensor.
nb::object exported(nb::handle tensor, std::uintptr_t stream) {
  if (!nb::hasattr(tensor, "__dlpack_device__") ||
      nb::int_(tensor.attr("__dlpack_device__")()[0]).not_equal(nb::int_(nb::device::cuda::value)))
    return nb::borrow(tensor);
  constexpr std::uintptr_t kLegacyDefaultStream = 1;  // DLPack does not allow 0 for it.
  const std::uintptr_t named = stream == 0 ? kLegacyDefaultStream : stream;
  const nb::object to_dlpack = tensor.attr("__dlpack__");
  try {
    return to_dlpack(nb::arg("stream") = named, nb::arg("max_version") = nb::make_tuple(1, 0));
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError)) throw;
    // DLPack's rule for a producer from before 1.0.
    return to_dlpack(nb::arg("stream") = named);
  }
}

Found from_array(std::string_view name, nb::handle tensor, std::uintptr_t stream,
                 nb::ndarray<nb::ro>& array) {
  Found found;
  const nb::object source = exported(tensor, stream);
  nb::ndarray<> writable;
  found.writable = nb::try_cast(source, writable, false);
  if (found.writable) {
    array = nb::ndarray<nb::ro>(writable);
  } else if (!nb::try_cast(source, array, false)) {
    reject(name, "is a " + text_of(nb::inst_name(tensor)) +
                     " that offers neither DLPack nor a buffer. If it is an array of a type that "
                     "those lack, view it as uint8 or uint16");
  }
  found.element = element_of(array.dtype());
  if (array.device_type() == nb::device::cuda::value) {
    found.device = Device::cuda(array.device_id());
  } else if (array.device_type() != nb::device::cpu::value) {
    reject(name, "is on DLPack's device type " + std::to_string(array.device_type()) +
                     ", but must be on cpu or cuda");
  }
  found.rank = checked_rank(name, array.ndim());
  std::copy_n(array.shape_ptr(), found.rank, found.shape.begin());
  std::copy_n(array.stride_ptr(), found.rank, found.strides.begin());
  found.data = const_cast<void*>(array.data());
  return found;
}

std::optional<DType> type_of(const ElementType* element, DType wanted) {
  if (element == nullptr) return std::nullopt;
  // int8 is one of our types, and also how some libraries hold bytes.
  if (element->type && element->type != int8) return element->type;
  const bool fits = element->bits == 16 ? wanted == bf16 : traits(wanted).bits <= 8;
  return fits ? std::optional(wanted) : element->type;
}

void count_nibbles(std::string_view name, Found& found) {
  if (found.rank == 0) reject(name, "has no dimensions, but must be a matrix of FP4 pairs");
  const std::size_t last = found.rank - 1;
  if (found.shape[last] > 1 && found.strides[last] != 1) {
    reject(name, "has a last stride of " + std::to_string(found.strides[last]) +
                     ", but FP4 pairs must be contiguous");
  }
  for (std::int64_t& stride : found.strides) stride *= 2;
  found.shape[last] *= 2;
  found.strides[last] = 1;
}

TensorView typed(std::string_view name, Found& found, DType type) {
  if (traits(type).bits == 4) count_nibbles(name, found);
  const Dims shape(std::span(found.shape).first(found.rank));
  const Dims strides(std::span(found.strides).first(found.rank));
  const void* const fixed = found.data;
  return (found.writable ? TensorView(found.data, type, shape, strides)
                         : TensorView(fixed, type, shape, strides))
      .on(found.device);
}

}  // namespace

TensorView Borrowed::view(std::string_view name, nb::handle tensor, DType type) {
  if (tensor.is_none()) return {};
  Found found = is_torch_tensor(tensor)
                    ? from_torch(name, tensor)
                    : from_array(name, tensor, stream_, imported_.emplace_back());
  const std::optional<DType> own = type_of(found.element, type);
  if (!own) {
    reject(name, "has dtype " + text_of(nb::getattr(tensor, "dtype", nb::str("unknown"))) +
                     ", but must be " + to_string(type));
  }
  return typed(name, found, *own);
}

TensorView view_of(const nb::dlpack::dltensor& tensor, DType type) {
  constexpr std::string_view kName = "a tensor";
  Found found{.data = static_cast<std::byte*>(tensor.data) + tensor.byte_offset,
              .element = element_of(tensor.dtype),
              .rank = checked_rank(kName, tensor.ndim)};
  std::copy_n(tensor.shape, found.rank, found.shape.begin());
  std::copy_n(tensor.strides, found.rank, found.strides.begin());
  const std::optional<DType> own = type_of(found.element, type);
  if (!own) reject(kName, "has another dtype than " + to_string(type));
  return typed(kName, found, *own);
}

Workspace Borrowed::bytes(std::string_view name, nb::handle tensor) {
  const TensorView whole = view(name, tensor, e8m0);
  if (!whole) return {};
  std::int64_t size = 1;
  bool is_dense = whole.dtype() == e8m0 && whole.writable();
  for (std::size_t dim = whole.shape().size(); dim-- > 0; size *= whole.shape()[dim]) {
    is_dense = is_dense && (whole.shape()[dim] <= 1 || whole.strides()[dim] == size);
  }
  if (!is_dense) reject(name, "must be contiguous, writable and uint8");
  return {const_cast<void*>(whole.data()), static_cast<std::size_t>(size), whole.device()};
}

}  // namespace blockjit::python
