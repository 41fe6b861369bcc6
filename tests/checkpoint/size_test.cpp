// Checkpoints that are large in each way.

#include <fmt/format.h>
#include <unistd.h>

#include <ctime>

#include "tests/checkpoint/fixture.hpp"
#include "tests/support/safetensors_bytes.hpp"

namespace blockjit::test {
namespace {

using LargeCheckpoints = Conversion;

/// With mapped pages.
std::int64_t resident_bytes() {
  std::int64_t size = 0;
  std::int64_t resident = 0;
  std::ifstream("/proc/self/statm") >> size >> resident;
  return resident * ::sysconf(_SC_PAGESIZE);
}

TEST_F(LargeCheckpoints, RowsAndBlocksMayBeLongerThanATile) {
  for (const auto& [format, n, k] : {std::tuple{fp8_block(100, 100), 130, 40000},
                                     {fp8_block(35000, 35000), 3, 80000},
                                     {fp8_row, 40, 33000}}) {
    const Weight weight(format, n, k);
    write_model(weight.tensors("x"));
    const std::int64_t side = format == fp8_row ? 128 : format.block_rows();
    EXPECT_EQ(converted({.source = {.block_size = side}}).at("x.weight"), raw(weight.plain()));
  }
}

TEST_F(LargeCheckpoints, AnIndexOf100000TensorsConverts) {
  const Weight weight(fp8_block(128, 128), 2, 2);
  std::vector<RawTensors> shards(40);
  for (int layer = 0; layer < 50000; ++layer) {
    const std::string name = fmt::format("model.layers.{}.weight", layer);
    shards[layer % 40][name] = weight.codes;
    shards[layer % 37][name + "_scale_inv"] = weight.scales;
  }
  write_shards(shards);
  const RawTensors tensors = converted();
  EXPECT_EQ(tensors.size(), 50000);
  EXPECT_EQ(tensors.at("model.layers.49999.weight"), raw(weight.plain()));
}

// Quadratic time would take minutes.
TEST_F(LargeCheckpoints, ConfigsOf100000KeysAreReadInSeconds) {
  json labels;
  json layers;
  for (int key = 0; key < 100000; ++key) {
    labels[std::to_string(key)] = "label";
    layers[fmt::format("model.layers.{}", key)] = {{"quant_algo", "FP8"}};
  }
  write_file(src / "config.json", json{{"id2label", labels}}.dump());
  write_file(src / "hf_quant_config.json",
             json{{"quantization", {{"quantized_layers", layers}}}}.dump());
  write_model(Weight(fp8_tensor, 2, 2).tensors("model.layers.7"));
  const std::clock_t start = std::clock();
  run_convert();
  EXPECT_LT(std::clock() - start, (*BLOCKJIT_SANITIZE == '\0' ? 10 : 60) * CLOCKS_PER_SEC);
  EXPECT_EQ(json::parse(read_file(dst / "config.json"))["id2label"], labels);
}

// The shards are sparse files.
TEST_F(LargeCheckpoints, AModelMayBeLargerThanTheAddressSpace) {
  if (*BLOCKJIT_SANITIZE != '\0') GTEST_SKIP() << "sanitizers reserve terabytes of address space";
  constexpr std::int64_t kBytes = std::int64_t{1} << 32;
  for (const char* name : {"a", "b"}) {
    const std::string entry =
        safetensors_entry(fmt::format("{}.weight", name), "BF16", "65536,32768", 0, kBytes);
    const fs::path path = src / fmt::format("{}.safetensors", name);
    write_file(path, safetensors_bytes("{" + entry + "}", ""));
    fs::resize_file(path, fs::file_size(path) + kBytes);
  }
  const json plan = run_json("ulimit -v 2000000 && blockjit convert src dst --to fp8 --dry-run");
  EXPECT_GT(plan["bytes"], kBytes);
}

// The source is a sparse file: zeros, but for its last code and scale.
TEST_F(LargeCheckpoints, ATensorOfOver2To31ElementsConvertsInLittleMemory) {
  constexpr std::int64_t kRows = 65664;
  constexpr std::int64_t kCodes = kRows * 32768;
  constexpr std::int64_t kEnd = kCodes + kRows / 128 * 256 * 4;
  if (fs::space(folder.path()).available < 3 * kCodes) GTEST_SKIP() << "it needs 7 GB of disk";
  const std::string header = safetensors_bytes(
      "{" + safetensors_entry("x.weight", "F8_E4M3", "65664,32768", 0, kCodes) + "," +
          safetensors_entry("x.weight_scale_inv", "F32", "513,256", kCodes, kEnd) + "}",
      "");
  {
    std::ofstream file(src / kModel, std::ios::binary);
    (file << header).seekp(std::ssize(header) + kCodes - 1) << '@';
    file.seekp(std::ssize(header) + kEnd - 4) << raw_scalar(1.5).bytes;
  }
  const std::int64_t before = resident_bytes();
  std::int64_t most = 0;
  run_convert({.progress = [&](const ConvertProgress& /*progress*/) {
    most = std::max(most, resident_bytes());
  }});
  EXPECT_GT(most, 0);
  EXPECT_LT(most - before, 128 << 20);

  const SafetensorsFile output(dst / kModel);
  const auto bytes = output.tensors().at("x.weight").bytes;
  ASSERT_EQ(bytes.size(), 2 * kCodes);
  EXPECT_EQ(std::string_view(reinterpret_cast<const char*>(bytes.last(4).data()), 4),
            std::string_view("\0\0\x40\x40", 4));
}

}  // namespace
}  // namespace blockjit::test
