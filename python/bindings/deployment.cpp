// Prewarming and converting.

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/set.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <blockjit/convert.hpp>
#include <blockjit/model.hpp>

#include "bindings.hpp"

namespace blockjit::python {
namespace {

using nb::literals::operator""_a;
using Path = std::filesystem::path;
using Texts = std::vector<std::string>;
using MaybeText = std::optional<std::string>;

/// This is also where Ctrl-C stops the work.
void report(nb::handle progress, std::int64_t done, std::int64_t total) {
  const nb::gil_scoped_acquire locked;
  if (PyErr_CheckSignals() != 0) nb::raise_python_error();
  if (!progress.is_none()) progress(done, total);
}

Texts texts_of(const std::vector<Spec>& specs) {
  Texts texts;
  for (const Spec& spec : specs) texts.push_back(to_string(spec));
  return texts;
}

std::optional<Format> format_of(const MaybeText& text) {
  return text ? std::optional(Format::parse(*text)) : std::nullopt;
}

Texts specs_of_model(const Path& model, int tp, const MaybeText& a, const MaybeText& b,
                     const MaybeText& out) {
  ModelOptions options{.tp = tp, .a = format_of(a), .b = format_of(b), .unquantized = true};
  if (out) options.out = Format::parse(*out).element();
  const nb::gil_scoped_release unlocked;
  return texts_of(model_specs(model, options));
}

auto prewarm(const nb::list& given, const Texts& targets, const std::optional<Path>& cache_dir,
             std::optional<int> jobs, nb::handle progress) {
  std::vector<Spec> specs;
  for (const nb::handle spec : given) specs.push_back(spec_of(spec));
  PrewarmOptions options{.jobs = jobs};
  for (const std::string& name : targets) options.targets.emplace_back(name);
  options.progress = [&](std::int64_t done, std::int64_t total) { report(progress, done, total); };
  std::optional<Runtime> own;
  Runtime& runtime =
      cache_dir ? own.emplace(RuntimeOptions{.cache_dir = cache_dir}) : shared_runtime();
  const nb::gil_scoped_release unlocked;
  const PrewarmReport done = runtime.prewarm(specs, options);
  return std::tuple(done.compiled, done.cached, done.oldest_driver);
}

auto convert_checkpoint(const Path& source, const Path& destination, const std::string& to,
                        const Texts& skip, std::optional<std::int64_t> block_size,
                        bool allow_unscaled, std::optional<int> threads, nb::handle progress) {
  const ConvertOptions options{
      .to = Format::parse(to),
      .source = {.block_size = block_size, .allow_unscaled = allow_unscaled},
      .skip = skip,
      .threads = threads,
      .progress = [&](const ConvertProgress& now) { report(progress, now.done, now.total); }};
  Runtime& runtime = shared_runtime();
  const nb::gil_scoped_release unlocked;
  const ConvertReport done = convert(runtime, source, destination, options);
  std::vector<std::tuple<std::string, std::string, std::optional<double>>> layers;
  layers.reserve(done.layers.size());
  for (const auto& layer : done.layers)
    layers.emplace_back(layer.name, layer.left_alone, layer.error);
  return std::tuple(layers, std::vector<Path>(done.left_out.begin(), done.left_out.end()),
                    done.warnings);
}

using TensorFields = std::tuple<std::string, std::string, std::vector<std::int64_t>>;

QuantizationPlan plan_for(const std::string& config, const std::vector<TensorFields>& fields,
                          const std::string& to, const Texts& skip,
                          const std::optional<std::set<std::string>>& only) {
  std::vector<QuantizationPlan::Tensor> tensors;
  tensors.reserve(fields.size());
  for (const auto& [name, dtype, shape] : fields) tensors.push_back({name, dtype, shape});
  return plan_quantization(config, tensors, {.to = Format::parse(to), .skip = skip, .only = only});
}

void bind_quantization_plan(nb::module_& module) {
  using Plan = QuantizationPlan;
  nb::class_<Plan::Tensor>(module, "PlannedTensor")
      .def_ro("name", &Plan::Tensor::name)
      .def_ro("dtype", &Plan::Tensor::dtype)
      .def_ro("shape", &Plan::Tensor::shape);
  nb::class_<Plan::Layer>(module, "PlannedLayer")
      .def_ro("name", &Plan::Layer::name)
      .def_ro("weight", &Plan::Layer::weight)
      .def_ro("n", &Plan::Layer::n)
      .def_ro("k", &Plan::Layer::k)
      .def_ro("experts", &Plan::Layer::experts)
      .def_ro("transposed", &Plan::Layer::transposed)
      .def_ro("source", &Plan::Layer::source)
      .def_ro("first_row", &Plan::Layer::first_row)
      .def_ro("scale_groups", &Plan::Layer::scale_groups)
      .def_ro("tensors", &Plan::Layer::tensors)
      .def_ro("writes_transposed", &Plan::Layer::writes_transposed)
      .def_ro("writes_encode_scale", &Plan::Layer::writes_encode_scale);
  nb::class_<Plan>(module, "QuantizationPlan")
      .def_ro("layers", &Plan::layers)
      .def_ro("left_alone", &Plan::left_alone)
      .def_ro("config_entry", &Plan::config_entry)
      .def_ro("warnings", &Plan::warnings);
  module.def("plan_quantization", plan_for, "config"_a, "tensors"_a, "to"_a, "skip"_a,
             "only"_a.none());
  module.attr("error_of_lost_scales") = kErrorOfLostScales;
}

}  // namespace

void bind_deployment(nb::module_& module) {
  module.def("counts", [] {
    const CacheCounts counts = shared_runtime().counts();
    return std::tuple(counts.compiled, counts.cached);
  });
  module.def(
      "read_manifest", [](const Path& path) { return texts_of(read_manifest(path)); }, "path"_a);
  module.def("model_specs", specs_of_model, "model"_a, "tp"_a, "a"_a.none(), "b"_a.none(),
             "out"_a.none());
  module.def("prewarm", prewarm, "specs"_a, "targets"_a, "cache_dir"_a.none(), "jobs"_a.none(),
             "progress"_a.none());
  module.def("convert", convert_checkpoint, "source"_a, "destination"_a, "to"_a, "skip"_a,
             "block_size"_a.none(), "allow_unscaled"_a, "threads"_a.none(), "progress"_a.none());
  bind_quantization_plan(module);
}

}  // namespace blockjit::python
