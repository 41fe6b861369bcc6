#include "runtime/call/workspace.hpp"

#include "codegen/fail.hpp"
#include "codegen/stage.hpp"
#include "codegen/text.hpp"

namespace blockjit {
namespace {

constexpr ErrorCode kCode = ErrorCode::invalid_argument;

}  // namespace

void check_queue(std::string_view op, Device device, const Executor* executor, const void* stream) {
  if (device.is_cuda() ? executor == nullptr : stream == nullptr) return;
  fail(kCode, "{}: {} is given, but this handle runs on {}", op,
       device.is_cuda() ? "an executor" : "a stream", to_string(device));
}

CallWorkspace::CallWorkspace(const Workspace& given, const Need& need) : workspace_(given) {
  if (given.data == nullptr && given.bytes == 0) {
    if (need.bytes > 0 && need.device.is_cuda()) {
      fail(kCode,
           "{}: workspace is missing, and M={} needs {} bytes on {}. Allocate "
           "workspace_bytes(max_m) there, and pass it",
           need.op, need.m, need.bytes, to_string(need.device));
    }
    if (need.bytes > 0) workspace_ = arena_.emplace(need.bytes).workspace();
  } else if (given.data == nullptr) {
    fail(kCode, "{}: workspace is a null pointer, but its size is {}", need.op, given.bytes);
  } else if (given.device != need.device) {
    fail(kCode, "{}: workspace is on {}, but must be on {}. Allocate it there, and set its device",
         need.op, to_string(given.device), to_string(need.device));
  } else if (given.bytes < need.bytes) {
    fail(kCode, "{}: workspace has {}, but M={} needs {}", need.op,
         counted(static_cast<std::int64_t>(given.bytes), "byte"), need.m, need.bytes);
  }
  std::align(kScratchAlignment, 0, workspace_.data, workspace_.bytes);
}

}  // namespace blockjit
