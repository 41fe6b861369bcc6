// Users' own templates: opening one, its specs, and the calls of its kernels.

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include <blockjit/error.hpp>

#include "borrowed.hpp"

namespace blockjit::python {
namespace {

using nb::handle;
using nb::literals::operator""_a;
using Path = std::filesystem::path;

/// A parameter, with the names that errors give it.
struct Declared {
  Parameter parameter;
  std::string label;
  std::string scales_label;
};

struct BoundTemplate : TemplateKernel {
  /// As it was asked for. The kernel's own spec may name an identical file at another path.
  Spec requested;
  std::vector<Declared> declared;
};

[[noreturn]] void reject(std::string_view label, const std::string& problem) {
  throw Error(ErrorCode::invalid_argument, std::string(label) + " " + problem);
}

[[noreturn]] void reject_type(std::string_view label, handle value, const char* wanted) {
  reject(label, "is a " + nb::cast<std::string>(nb::inst_name(value)) + ", but must be " + wanted);
}

/// NumPy's scalars become Python's. Anything else stays as it is.
nb::object as_builtin(handle value) {
  const handle numpy = PyDict_GetItemString(PyImport_GetModuleDict(), "numpy");
  const bool is_numpy =
      numpy && nb::hasattr(numpy, "generic") && nb::isinstance(value, numpy.attr("generic"));
  return is_numpy ? value.attr("item")() : nb::borrow(value);
}

std::int64_t integer_of(std::string_view label, handle value) {
  const nb::object number = PyLong_CheckExact(value.ptr()) ? nb::borrow(value) : as_builtin(value);
  if (!PyLong_Check(number.ptr()) || PyBool_Check(number.ptr()))
    reject_type(label, value, "an int");
  int overflow = 0;
  const std::int64_t integer = PyLong_AsLongLongAndOverflow(number.ptr(), &overflow);
  if (overflow != 0) reject(label, "does not fit 64 bits");
  return integer;
}

bool is_number(handle value) { return PyLong_Check(value.ptr()) || PyFloat_Check(value.ptr()); }

bool is_sequence(handle value) { return PyTuple_Check(value.ptr()) || PyList_Check(value.ptr()); }

/// The kernel checks that it is of the kind that the template declares.
Argument scalar_argument(const Declared& declared, handle value) {
  const std::string& name = declared.parameter.name;
  const nb::object number = is_number(value) ? nb::borrow(value) : as_builtin(value);
  if (!is_number(number)) reject_type(declared.label, value, "an int, a float or a bool");
  if (PyBool_Check(number.ptr())) return {name, number.ptr() == Py_True};
  if (PyFloat_Check(number.ptr())) return {name, PyFloat_AsDouble(number.ptr())};
  return {name, integer_of(declared.label, number)};
}

Operand operand_of(Borrowed& in, const Declared& declared, const Format& format, handle value) {
  if (!is_sequence(value)) return in.view(declared.label, value, format.element());
  if (const std::size_t items = nb::len(value); items != 2) {
    const std::string count = items == 1 ? "1 item" : std::to_string(items) + " items";
    reject(declared.label, "has " + count + ", but must be (codes, scales)");
  }
  const nb::object codes = value[0];
  const nb::object scales = value[1];
  return {in.view(declared.label, codes, format.element()),
          in.view(declared.scales_label, scales, format.scale_type())};
}

std::optional<std::int64_t> count_of(std::string_view label, handle value) {
  return value.is_none() ? std::nullopt : std::optional(integer_of(label, value));
}

Dims dims_of(std::string_view label, handle value) {
  if (value.is_none()) return {};
  if (!is_sequence(value)) return {integer_of(label, value)};
  std::vector<std::int64_t> extents;
  for (const handle extent : value) extents.push_back(integer_of(label, extent));
  if (extents.empty() || extents.size() > Dims::kMaxRank)
    reject(label, "has " + std::to_string(extents.size()) + " items, but must have from 1 to 3");
  return Dims(extents);
}

void run(const BoundTemplate& kernel, const nb::dict& given, handle tasks, handle grid,
         handle threads, handle shared_bytes, handle stream) {
  const auto queue = static_cast<std::uintptr_t>(count_of("template: stream", stream).value_or(0));
  const TemplateLaunch launch{
      .tasks = count_of("template: tasks", tasks),
      .grid = dims_of("template: grid", grid),
      .threads = dims_of("template: threads", threads),
      .shared_bytes = count_of("template: shared_bytes", shared_bytes),
      .stream = reinterpret_cast<void*>(queue)};  // NOLINT(performance-no-int-to-ptr)
  Borrowed in(queue);
  std::vector<Argument> arguments;
  arguments.reserve(given.size());
  for (const auto [key, value] : given) {
    const auto name = nb::cast<std::string_view>(key);
    const auto found = std::ranges::find_if(
        kernel.declared, [&](const Declared& each) { return each.parameter.name == name; });
    if (found == kernel.declared.end()) {
      arguments.emplace_back(name, false);  // The kernel rejects it, and lists those that it has.
    } else if (value.is_none()) {
      continue;
    } else if (const auto& format = found->parameter.format; format && !is_number(value)) {
      arguments.emplace_back(name, operand_of(in, *found, *format, value));
    } else {
      arguments.push_back(scalar_argument(*found, value));
    }
  }
  const nb::gil_scoped_release unlocked;
  kernel(arguments, launch);
}

std::vector<std::string> written_names(const BoundTemplate& kernel) {
  std::vector<std::string> names;
  for (const Declared& each : kernel.declared) {
    if (each.parameter.is_written) names.push_back(each.parameter.name);
  }
  return names;
}

Template open_template(const Path& path, const std::vector<Path>& include_dirs,
                       const std::vector<std::string>& compiler_options) {
  const nb::gil_scoped_release unlocked;
  return Template(path, {.include_dirs = include_dirs, .compiler_options = compiler_options});
}

Spec template_spec(const Template& source, std::optional<std::pair<std::int64_t, std::int64_t>> m,
                   const std::string& variant,
                   const std::map<std::string, std::string>& constants) {
  TemplateSpec spec{.source = source, .variant = variant};
  if (m) spec.m = {m->first, m->second};
  for (const auto& [name, text] : constants) spec.constants.push_back({name, text});
  return spec;
}

/// Our name for each of PyTorch's dtypes that we have.
std::map<std::string_view, std::string_view> dtype_names() {
  std::map<std::string_view, std::string_view> names;
  for (const DTypeTraits& row : kDTypes) names.emplace(row.torch_name, row.name);
  return names;
}

}  // namespace

Spec spec_of(handle spec) {
  if (nb::isinstance<Spec>(spec)) return nb::cast<const Spec&>(spec);
  std::string text;
  if (!nb::try_cast(spec, text)) reject_type("the spec", spec, "text, or from Template.spec");
  return Spec::parse(text);
}

nb::object compile_template(const Spec& spec, Device device) {
  Runtime& runtime = shared_runtime();
  const TemplateKernel kernel = [&] {
    const nb::gil_scoped_release unlocked;
    return runtime.compile(spec.user_template(), device);
  }();
  BoundTemplate bound{kernel, spec, {}};
  for (const Parameter& parameter : kernel.parameters()) {
    const std::string label = "template: " + parameter.name;
    bound.declared.push_back({parameter, label, label + ".scales"});
  }
  return nb::cast(std::move(bound));
}

void bind_templates(nb::module_& module) {
  const auto any = [](const char* name) { return nb::arg(name).none(); };
  nb::class_<Template>(module, "Template")
      .def_prop_ro("path", &Template::path)
      .def_prop_ro("hash", &Template::hash)
      .def_prop_ro("is_cuda", &Template::is_cuda);
  nb::class_<Spec>(module, "TemplateSpec")
      .def_prop_ro("text", [](const Spec& spec) { return to_string(spec); })
      .def_prop_ro("source", [](const Spec& spec) { return spec.user_template().source; });
  nb::class_<BoundTemplate, Kernel>(module, "TemplateKernel")
      .def_prop_ro("spec", [](const BoundTemplate& kernel) { return to_string(kernel.requested); })
      .def_prop_ro("requested", [](const BoundTemplate& kernel) { return Spec(kernel.requested); })
      .def_prop_ro("written", written_names)
      .def("run", run, "arguments"_a, any("tasks"), any("grid"), any("threads"),
           any("shared_bytes"), any("stream"));
  module.def("open_template", open_template, "path"_a, "include_dirs"_a, "compiler_options"_a);
  module.def("template_spec", template_spec, "source"_a, any("m"), "variant"_a, "constants"_a);
  module.def(
      "parse_template_spec",
      [](std::string_view text) { return Spec(Spec::parse(text).user_template()); }, "text"_a);
  module.def("dtype_names", dtype_names);
}

}  // namespace blockjit::python
