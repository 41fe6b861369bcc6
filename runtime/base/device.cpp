#include <limits>

#include <blockjit/device.hpp>

#include "codegen/fail.hpp"
#include "codegen/text.hpp"

namespace blockjit {

Device Device::parse(std::string_view text) {
  constexpr std::string_view kPrefix = "cuda:";
  const std::string lower = lower_case(text);
  if (lower == "cpu") return cpu();
  if (lower == "cuda") return cuda();
  if (lower.starts_with(kPrefix)) {
    const std::int64_t index = parse_integer(text.substr(kPrefix.size())).value_or(-1);
    if (index >= 0 && index <= std::numeric_limits<int>::max()) {
      return cuda(static_cast<int>(index));
    }
  }
  fail(ErrorCode::invalid_argument, "the device is {}, but must be cpu, cuda or cuda:N",
       quote(text));
}

std::string to_string(Device device) {
  return device.is_cuda() ? fmt::format("cuda:{}", device.index()) : "cpu";
}

}  // namespace blockjit
