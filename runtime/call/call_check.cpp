#include "runtime/call/call_check.hpp"

#include "codegen/fail.hpp"

namespace blockjit {

CallCheck::CallCheck(const Workspace& workspace, Device device)
    : device_(device),
      written_{{{.name = "the workspace", .extent = Extent::of(workspace.data, workspace.bytes)}}} {
}

ViewCheck CallCheck::output(std::string_view name, const TensorView& view, DType type) {
  const ViewCheck checked = input(name, view, type);
  written_.at(count_++) = {.name = name.substr(name.find(' ') + 1), .extent = checked.extent()};
  return checked;
}

ViewCheck CallCheck::input(std::string_view name, const TensorView& view, DType type) const {
  const ViewCheck checked(name, view, type, device_);
  need_apart(name, checked.extent());
  return checked;
}

void CallCheck::need_apart(std::string_view name, const Extent& extent) const {
  for (const Written& written : std::span(written_).first(count_)) {
    if (extent.overlaps(written.extent)) {
      fail(ErrorCode::invalid_argument, "{} overlaps {}", name, written.name);
    }
  }
}

}  // namespace blockjit
