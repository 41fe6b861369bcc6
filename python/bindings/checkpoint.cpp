// A checkpoint's tensors and quantized layers, for `blockjit.nn.load_model`. All are read into the
// caller's memory: mapped pages would count twice in the process's size, and crash on a write.

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <cstring>

#include <blockjit/checkpoint.hpp>

#include "borrowed.hpp"

namespace blockjit::python {
namespace {

using nb::literals::operator""_a;

nb::dict quantized_layers(const Checkpoint& checkpoint) {
  nb::dict layers;
  for (const auto& [name, layer] : checkpoint.layers()) {
    if (!layer.format.scaled()) continue;
    layers[nb::cast(name)] = nb::make_tuple(layer.weight, to_string(layer.format), layer.n, layer.k,
                                            layer.experts, layer.transposed);
  }
  return layers;
}

nb::dict plain_tensors(const Checkpoint& checkpoint) {
  nb::dict tensors;
  for (const auto& [name, tensor] : checkpoint.tensors()) {
    if (!tensor.is_quantization)
      tensors[nb::cast(name)] = nb::make_tuple(tensor.dtype, tensor.shape);
  }
  return tensors;
}

void read(const Checkpoint& checkpoint, std::string_view name, nb::handle out) {
  Borrowed borrowed;
  const Workspace bytes = borrowed.bytes("out", out);
  const nb::gil_scoped_release unlocked;
  checkpoint.read(name, {static_cast<std::byte*>(bytes.data), bytes.bytes});
}

/// `allocate(key, dtype, shape)` makes each dense PyTorch tensor.
nb::dict read_layer(const Checkpoint& checkpoint, std::string_view name,
                    std::optional<std::int64_t> expert, const nb::callable& allocate) {
  const LinearWeights weights = [&] {
    const nb::gil_scoped_release unlocked;
    return checkpoint.read_weights(name, expert);
  }();
  nb::dict tensors;
  const auto add = [&](const char* key, const TensorView& view) {
    if (!view) return;
    const std::vector shape(view.shape().begin(), view.shape().end());
    const nb::object tensor = allocate(key, to_string(view.dtype()), shape);
    std::memcpy(PyLong_AsVoidPtr(tensor.attr("data_ptr")().ptr()), view.data(),
                nb::cast<std::size_t>(tensor.attr("nbytes")));
    tensors[key] = tensor;
  };
  add("codes", weights.codes);
  add("scales", weights.scales);
  add("decode_scale", weights.decode_scale);
  add("encode_scale", weights.encode_scale);
  add("input_decode_scale", weights.input_decode_scale);
  add("input_encode_scale", weights.input_encode_scale);
  return tensors;
}

}  // namespace

void bind_checkpoint(nb::module_& module) {
  nb::class_<Checkpoint>(module, "Checkpoint")
      .def(nb::init<const std::filesystem::path&>(), "path"_a,
           nb::call_guard<nb::gil_scoped_release>())
      .def("quantized_layers", quantized_layers)
      .def("plain_tensors", plain_tensors)
      .def("read", read, "name"_a, "out"_a)
      .def("read_layer", read_layer, "name"_a, "expert"_a.none(), "allocate"_a);
}

}  // namespace blockjit::python
