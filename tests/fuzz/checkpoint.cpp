// Any config, on the first line, and any shard after it can be planned, or are an `Error`.

#include <cstdint>
#include <fstream>

#include <blockjit/blockjit.hpp>

#include "codegen/temporary_folder.hpp"
#include "models/convert/plan.hpp"
#include "tests/fuzz/with_length.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  namespace bj = blockjit;
  static const bj::TemporaryFolder folder;
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  const std::size_t end = input.find('\n');
  std::ofstream(folder.path() / "config.json") << input.substr(0, end);
  std::ofstream(folder.path() / "model.safetensors")
      << bj::test::with_length(input.substr(end + 1));
  for (const bj::Format& to : {bj::Format(bj::f32), bj::fp8_block(128, 128), bj::nvfp4}) {
    try {
      const bj::conversion::Plan plan(folder.path(),
                                      {.to = to, .source = {.allow_unscaled = true}});
      const bj::Checkpoint checkpoint(folder.path(), {.allow_unscaled = true});
      for (const auto& [name, layer] : checkpoint.layers()) {
        static_cast<void>(checkpoint.weights(
            name, layer.experts ? std::optional(*layer.experts - 1) : std::nullopt));
      }
    } catch (const bj::Error&) {
      continue;
    }
  }
  return 0;
}
