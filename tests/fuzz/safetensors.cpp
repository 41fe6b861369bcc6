// Any bytes are a file whose tensors lie inside it, or an `Error`.

#include <cstdint>
#include <cstdlib>

#include <blockjit/error.hpp>

#include "models/checkpoint/safetensors_header.hpp"
#include "tests/fuzz/with_length.hpp"

namespace {

void check(std::string_view file) try {
  const std::int64_t size = std::ssize(file);
  for (const auto& [name, tensor] : blockjit::SafetensorsHeader::parse(file, size).tensors) {
    if (tensor.offset < 8 || tensor.offset + tensor.bytes > size) std::abort();
  }
} catch (const blockjit::Error&) {
  return;
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  check(input);
  check(blockjit::test::with_length(input));
  return 0;
}
