// Any text is a spec that prints as itself, or an `Error`.

#include <cstdint>
#include <cstdlib>
#include <string_view>

#include <blockjit/blockjit.hpp>

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  std::string printed;
  try {
    printed = to_string(blockjit::Spec::parse({reinterpret_cast<const char*>(data), size}));
  } catch (const blockjit::Error&) {
    return 0;
  }
  if (to_string(blockjit::Spec::parse(printed)) != printed) std::abort();
  return 0;
}
