#include "models/checkpoint/safetensors_header.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "codegen/fail.hpp"
#include "codegen/sizes.hpp"
#include "codegen/text.hpp"
#include "models/checkpoint/named_file.hpp"

namespace blockjit {
namespace {

using nlohmann::json;

constexpr ErrorCode kCode = ErrorCode::bad_file;
constexpr std::uint64_t kLargestHeader = 100'000'000;
constexpr std::int64_t kLengthBytes = 8;
constexpr std::size_t kDeepest = 8;
constexpr std::int64_t kDataAlignment = 64;

/// Finds what a plain parse would pass over or be slow on: repeated keys and deep nesting.
class JsonScreen final : public json::json_sax_t {
 public:
  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(number_integer_t /*value*/) override { return true; }
  bool number_unsigned(number_unsigned_t /*value*/) override { return true; }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return true; }
  bool string(string_t& /*value*/) override { return true; }
  bool binary(binary_t& /*value*/) override { return true; }
  bool start_array(std::size_t size) override { return start_object(size); }
  bool end_array() override { return end_object(); }

  bool start_object(std::size_t /*size*/) override {
    if (keys_.size() == kDeepest) fail(kCode, "its header is nested more than {} deep", kDeepest);
    keys_.emplace_back();
    return true;
  }

  bool key(string_t& name) override {
    if (!keys_.back().insert(name).second) fail(kCode, "its header repeats {}", quote(name));
    return true;
  }

  bool end_object() override {
    keys_.pop_back();
    return true;
  }

  bool parse_error(std::size_t position, const std::string& /*token*/,
                   const json::exception& /*error*/) override {
    fail(kCode, "its header is not valid JSON at byte {}", position);
  }

 private:
  std::vector<std::set<std::string>> keys_;
};

/// The length of the JSON, by the first bytes of a file.
std::int64_t header_length(std::string_view text, std::int64_t file_bytes) {
  if (text.empty()) fail(kCode, "it is empty");
  if (is_lfs_pointer(text)) fail(kCode, "{}", kLfsAdvice);
  std::uint64_t length = 0;
  if (text.size() < sizeof length) fail(kCode, "it has only {}", counted(std::ssize(text), "byte"));
  std::memcpy(&length, text.data(), sizeof length);
  if (length > kLargestHeader) {
    fail(kCode, "it is not a safetensors file: its header would take {} bytes, and the most is {}",
         length, kLargestHeader);
  }
  if (length > file_bytes - sizeof length) {
    fail(kCode, "it is truncated: its header takes {}, but the file has {}",
         counted(static_cast<std::int64_t>(length), "byte"), file_bytes);
  }
  return static_cast<std::int64_t>(length);
}

int bits_of(const std::string& name, const std::string& dtype) {
  static const std::map<std::string_view, int> kBits{
      {"F4", 4},   {"F6_E2M3", 6}, {"F6_E3M2", 6},     {"BOOL", 8},    {"U8", 8},
      {"I8", 8},   {"F8_E5M2", 8}, {"F8_E4M3", 8},     {"F8_E8M0", 8}, {"F8_E4M3FNUZ", 8},
      {"I16", 16}, {"U16", 16},    {"F8_E5M2FNUZ", 8}, {"F16", 16},    {"BF16", 16},
      {"I32", 32}, {"U32", 32},    {"F32", 32},        {"C64", 64},    {"F64", 64},
      {"I64", 64}, {"U64", 64}};
  const auto found = kBits.find(dtype);
  if (found == kBits.end()) fail(kCode, "{} has the unknown dtype {}", quote(name), quote(dtype));
  return found->second;
}

std::vector<std::int64_t> sizes_of(const std::string& name, const json& entry, const char* key) {
  const auto is_size = [](const json& value) {
    return value.is_number_unsigned() &&
           value.get<std::uint64_t>() <= std::uint64_t{std::numeric_limits<std::int64_t>::max()};
  };
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array() ||
      !std::all_of(list->begin(), list->end(), is_size)) {
    fail(kCode, "{} needs a list of sizes as its {}", quote(name), key);
  }
  return list->get<std::vector<std::int64_t>>();
}

/// Its offset is from the start of the data.
TensorHeader read_tensor(const std::string& name, const json& entry, std::int64_t data_bytes) {
  const auto dtype = entry.find("dtype");
  if (dtype == entry.end() || !dtype->is_string()) fail(kCode, "{} has no dtype", quote(name));
  TensorHeader tensor{.dtype = dtype->get<std::string>(), .shape = sizes_of(name, entry, "shape")};

  std::int64_t bits = bits_of(name, tensor.dtype);
  for (const std::int64_t extent : tensor.shape) {
    if (__builtin_mul_overflow(bits, extent, &bits)) {
      fail(kCode, "the shape of {} overflows 64 bits", quote(name));
    }
  }
  if (bits % 8 != 0) fail(kCode, "{} does not fill a whole number of bytes", quote(name));
  const auto offsets = sizes_of(name, entry, "data_offsets");
  if (offsets.size() != 2 || offsets[1] - offsets[0] != bits / 8) {
    fail(kCode, "the data_offsets of {} do not span the {} of its shape and dtype", quote(name),
         counted(bits / 8, "byte"));
  }
  if (offsets[1] > data_bytes) {
    fail(kCode, "it is truncated: {} ends at byte {} of the data, which has {}", quote(name),
         offsets[1], data_bytes);
  }
  tensor.bytes = bits / 8;
  tensor.offset = offsets[0];
  return tensor;
}

SafetensorsFile::Metadata read_metadata(const json& entry) {
  if (entry.is_null()) return {};
  if (!entry.is_object() || !std::all_of(entry.begin(), entry.end(),
                                         [](const json& value) { return value.is_string(); })) {
    fail(kCode, "its __metadata__ must map strings to strings");
  }
  return entry.get<SafetensorsFile::Metadata>();
}

void check_tiling(const SafetensorsHeader& header, std::int64_t data_bytes) {
  std::vector<std::tuple<std::int64_t, std::int64_t, std::string_view>> runs;
  runs.reserve(header.tensors.size());
  for (const auto& [name, tensor] : header.tensors) {
    runs.emplace_back(tensor.offset, tensor.bytes, name);
  }
  std::ranges::sort(runs);
  std::int64_t covered = 0;
  for (const auto& [begin, size, name] : runs) {
    if (begin < covered) fail(kCode, "{} overlaps the tensor before it", quote(name));
    if (begin > covered) fail(kCode, "there is a gap before {}", quote(name));
    covered += size;
  }
  if (covered != data_bytes) {
    const std::int64_t extra = data_bytes - covered;
    fail(kCode, "{} its last tensor", counted(extra, "byte follows", "bytes follow"));
  }
}

}  // namespace

SafetensorsHeader SafetensorsHeader::parse(std::string_view start, std::int64_t file_bytes) {
  const std::int64_t length = header_length(start, file_bytes);
  const std::string_view text = start.substr(kLengthBytes, length);
  const std::int64_t data_offset = kLengthBytes + length;
  const std::int64_t data_bytes = file_bytes - data_offset;
  JsonScreen screen;
  json::sax_parse(text, &screen);
  const json root = json::parse(text);
  if (!root.is_object()) fail(kCode, "its header is not a JSON object");

  SafetensorsHeader header;
  for (const auto& item : root.items()) {
    if (item.key() == "__metadata__") {
      header.metadata = read_metadata(item.value());
    } else {
      header.tensors.emplace(item.key(), read_tensor(item.key(), item.value(), data_bytes));
    }
  }
  check_tiling(header, data_bytes);
  for (auto& [name, tensor] : header.tensors) tensor.offset += data_offset;
  return header;
}

SafetensorsHeader SafetensorsHeader::read(const std::filesystem::path& path) {
  constexpr std::int64_t kEnoughToTellAnLfsPointer = 64;
  const auto file = checkpoint::NamedFile::to_read(path);
  const std::int64_t size = file.size();
  const std::string first = file.read_start(kEnoughToTellAnLfsPointer);
  try {
    return parse(file.read_start(kLengthBytes + header_length(first, size)), size);
  } catch (const Error& error) {
    fail(error.code(), "cannot read {}: {}", path.string(), error.what());
  }
}

std::string lay_out(std::vector<PlannedTensor*> tensors,
                    const SafetensorsFile::Metadata& metadata) {
  std::ranges::sort(tensors, std::less(), [](const PlannedTensor* tensor) {
    return std::pair(-bits_of(tensor->name, tensor->dtype), std::string_view(tensor->name));
  });
  json root{{"__metadata__", metadata}};
  std::int64_t end = 0;
  for (PlannedTensor* tensor : tensors) {
    tensor->offset = std::exchange(end, end + tensor->bytes);
    root[tensor->name] = {{"dtype", tensor->dtype},
                          {"shape", tensor->shape},
                          {"data_offsets", {tensor->offset, end}}};
  }
  std::string header = std::string(sizeof(std::uint64_t), '\0') + root.dump();
  header.resize(round_up(std::ssize(header), kDataAlignment), ' ');
  const std::uint64_t length = header.size() - sizeof length;
  if (length > kLargestHeader) {
    fail(ErrorCode::unsupported, "a shard's header would take {} bytes, and the most is {}", length,
         kLargestHeader);
  }
  std::memcpy(header.data(), &length, sizeof length);
  for (PlannedTensor* tensor : tensors) tensor->offset += std::ssize(header);
  return header;
}

std::optional<DType> dtype_named(std::string_view name) {
  const auto* const row = std::ranges::find(kDTypes, name, &DTypeTraits::safetensors_name);
  // Integers are not weights to us. Some checkpoints hold FP4 pairs as I8.
  return row == kDTypes.end() || row->exponent_bits == 0 ? std::nullopt : std::optional(row->type);
}

}  // namespace blockjit
