#include <cstring>

#include <blockjit/error.hpp>
#include <blockjit/version.hpp>

#include "bindings.hpp"

namespace blockjit::python {
namespace {

const char* name_of(ErrorCode code) {
  switch (code) {
    case ErrorCode::invalid_spec:
      return "invalid_spec";
    case ErrorCode::invalid_argument:
      return "invalid_argument";
    case ErrorCode::unsupported:
      return "unsupported";
    case ErrorCode::not_cached:
      return "not_cached";
    case ErrorCode::bad_file:
      return "bad_file";
    case ErrorCode::system:
      return "system";
    case ErrorCode::wrong_result:
      return "wrong_result";
    case ErrorCode::compile_failed:
      return "compile_failed";
  }
  return "";
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    // A message may quote a path or a file, which need not be UTF-8.
    const nb::object message =
        nb::bytes(error.what(), std::strlen(error.what())).attr("decode")("utf-8", "replace");
    const nb::object raised =
        nb::module_::import_("blockjit._errors").attr("of_code")(message, name_of(error.code()));
    PyErr_SetObject(raised.type().ptr(), raised.ptr());
  }
}

}  // namespace

Runtime& shared_runtime() {
  // At exit, other threads may still be in a call, and the CUDA driver may be gone.
  static auto* const runtime = new Runtime;
  return *runtime;
}

}  // namespace blockjit::python

NB_MODULE(_core, module) {
  namespace python = blockjit::python;
  // PyTorch keeps its ops, and so their kernels, past the interpreter's end.
  nanobind::set_leak_warnings(false);
  nanobind::register_exception_translator(python::translate);
  module.attr("version") = BLOCKJIT_VERSION_STRING;
  python::bind_kernels(module);
  python::bind_templates(module);
  python::bind_shortcut(module);
  python::bind_bound_layer(module);
  python::bind_deployment(module);
  python::bind_checkpoint(module);
}
