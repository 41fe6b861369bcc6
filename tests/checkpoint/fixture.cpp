#include "tests/checkpoint/fixture.hpp"

#include <fmt/ranges.h>

#include "runtime/ops/dequantize/reference.hpp"
#include "tests/support/safetensors_bytes.hpp"

namespace blockjit::test {

// NOLINTNEXTLINE(readability-identifier-naming): GoogleTest's name.
void PrintTo(const RawTensor& tensor, std::ostream* out) {
  *out << fmt::format("{} {} with the hash {:x}", tensor.dtype, tensor.shape,
                      std::hash<std::string>()(tensor.bytes));
}

RawTensor raw(const GuardedMatrix& matrix) {
  const std::map<DType, const char*> names{{f32, "F32"},      {f16, "F16"}, {bf16, "BF16"},
                                           {e4m3, "F8_E4M3"}, {e2m1, "U8"}, {e8m0, "U8"}};
  const DType type = matrix.view().dtype();
  return {names.at(type),
          {matrix.rows(), type == e2m1 ? matrix.cols() / 2 : matrix.cols()},
          {static_cast<const char*>(matrix.view().data()),
           static_cast<std::size_t>(bytes_of(type, matrix.rows() * matrix.cols()))}};
}

RawTensor raw_scalar(float value, const Shape& shape) {
  return {"F32", shape, {reinterpret_cast<const char*>(&value), sizeof value}};
}

RawTensor reshaped(RawTensor tensor, const Shape& shape, const std::string& dtype) {
  tensor.shape = shape;
  if (!dtype.empty()) tensor.dtype = dtype;
  return tensor;
}

RawTensor stacked(const std::vector<RawTensor>& matrices) {
  RawTensor stack{matrices.front().dtype, matrices.front().shape, ""};
  stack.shape.insert(stack.shape.begin(), std::ssize(matrices));
  for (const RawTensor& matrix : matrices) stack.bytes += matrix.bytes;
  return stack;
}

Weight::Weight(const Format& quantized, std::int64_t n, std::int64_t k, std::uint64_t seed)
    : format(quantized),
      random(seed),
      operand(format, n, k, Spacing::dense, Flush::end, random),
      codes(raw(operand.values)),
      scales(raw(operand.scales)) {}

GuardedMatrix Weight::plain(DType out, DequantizeArgs global) const {
  GuardedMatrix matrix(out, operand.values.rows(), operand.values.cols());
  global.in = operand.operand();
  global.out = matrix.view();
  reference::dequantize({.k = matrix.cols(), .in = format, .out = out}, global);
  return matrix;
}

RawTensors Weight::tensors(const std::string& layer) const {
  return {{layer + ".weight", codes}, {layer + ".weight_scale_inv", scales}};
}

void write_shard(const fs::path& path, const RawTensors& tensors,
                 const SafetensorsFile::Metadata& metadata) {
  std::vector<std::string> entries;
  if (!metadata.empty()) entries.push_back(R"("__metadata__":)" + json(metadata).dump());
  std::string data;
  for (const auto& [name, tensor] : tensors) {
    const std::int64_t begin = std::ssize(data);
    data += tensor.bytes;
    entries.push_back(safetensors_entry(
        name, tensor.dtype, fmt::to_string(fmt::join(tensor.shape, ",")), begin, std::ssize(data)));
  }
  write_file(path, safetensors_bytes(fmt::format("{{{}}}", fmt::join(entries, ",")), data));
}

RawTensors read_shard(const fs::path& path) {
  const SafetensorsFile file(path);
  RawTensors tensors;
  for (const auto& [name, tensor] : file.tensors()) {
    tensors[name] = {tensor.dtype,
                     tensor.shape,
                     {reinterpret_cast<const char*>(tensor.bytes.data()), tensor.bytes.size()}};
  }
  return tensors;
}

std::map<std::string, std::string> contents_of(const fs::path& folder) {
  std::map<std::string, std::string> files;
  if (!fs::exists(folder)) return files;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    if (entry.is_regular_file()) files[entry.path().lexically_relative(folder)] = read_file(entry);
  }
  return files;
}

void Conversion::write_shards(const std::vector<RawTensors>& shards) const {
  json index;
  for (std::size_t i = 0; i < shards.size(); ++i) {
    const std::string name = fmt::format("model-{}.safetensors", i + 1);
    write_shard(src / name, shards[i]);
    for (const auto& [tensor, ignored] : shards[i]) index["weight_map"][tensor] = name;
  }
  write_file(src / kIndex, index.dump());
}

void Conversion::write_scheme(const std::string& quantization_config) const {
  write_file(src / "config.json", R"({"quantization_config": )" + quantization_config + "}");
}

RawTensors Conversion::converted(const ConvertOptions& options) const {
  fs::remove_all(dst);
  RawTensors tensors;
  for (const ConvertReport::File& file : run_convert(options).files) {
    EXPECT_EQ(fs::file_size(dst / file.name), file.bytes);
    if (file.name.ends_with(".safetensors")) tensors.merge(read_shard(dst / file.name));
  }
  return tensors;
}

testing::AssertionResult Conversion::rejected(ErrorCode code, std::string_view text,
                                              const ConvertOptions& options) const {
  fs::remove_all(dst);
  const auto result = fails_with(code, text, [&] { return run_convert(options); });
  if (!result || contents_of(dst).empty()) return result;
  return testing::AssertionFailure() << "it left " << contents_of(dst).begin()->first;
}

}  // namespace blockjit::test
