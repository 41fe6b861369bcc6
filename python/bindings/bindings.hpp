#pragma once

#include <nanobind/nanobind.h>

#include <blockjit/runtime.hpp>

/// `blockjit._core`, which is private. `_core.pyi` gives its types, and the modules beside that
/// make the public API of it.
namespace blockjit::python {

namespace nb = nanobind;

/// Made from the environment at first use, and never destroyed. Call this with the GIL held.
Runtime& shared_runtime();

/// From its text, or from what `Template.spec` made.
Spec spec_of(nb::handle spec);
nb::object compile_template(const Spec& spec, Device device);

void bind_kernels(nb::module_& module);
void bind_templates(nb::module_& module);
void bind_shortcut(nb::module_& module);
void bind_bound_layer(nb::module_& module);
void bind_deployment(nb::module_& module);
void bind_checkpoint(nb::module_& module);

}  // namespace blockjit::python
