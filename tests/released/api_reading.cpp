// A user's program, which lists a checkpoint and copies from it. Never edit it: see README.md.

#include <array>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <string>

#include <blockjit/blockjit.hpp>

namespace bj = blockjit;

int main(int /*count*/, char** arguments) try {
  const std::filesystem::path path = std::filesystem::path(arguments[1]) / "model.safetensors";
  const std::string header =
      R"({"up.weight_scale":{"dtype":"F32","shape":[],"data_offsets":[0,4]},)"
      R"("up.weight":{"dtype":"F8_E4M3","shape":[2,3],"data_offsets":[4,10]}})";
  const std::uint64_t length = header.size();
  const float scale = 0.5;
  std::ofstream file(path, std::ios::binary);
  file.write(reinterpret_cast<const char*>(&length), sizeof length) << header;
  file.write(reinterpret_cast<const char*>(&scale), sizeof scale) << "abcdef" << std::flush;

  const bj::Checkpoint model(path);
  const bj::Checkpoint::Tensor& codes = model.tensors().at("up.weight");
  const bj::Checkpoint::Layer& layer = model.layers().at("up");
  const bool is_listed = codes.dtype == "F8_E4M3" && codes.shape.size() == 2 && codes.bytes == 6 &&
                         codes.is_quantization && model.files().at(codes.file) == path &&
                         layer.weight == "up.weight" && layer.bias.empty() && !layer.transposed &&
                         layer.tensors.size() == 2;

  std::array<std::byte, 6> bytes{};
  model.read("up.weight", bytes);
  const bj::LinearWeights weights = model.read_weights("up");
  const bool is_read = std::memcmp(bytes.data(), "abcdef", 6) == 0 &&
                       std::memcmp(weights.codes.data(), "abcdef", 6) == 0;
  return is_listed && is_read ? 0 : 1;
} catch (...) {
  return 1;
}
