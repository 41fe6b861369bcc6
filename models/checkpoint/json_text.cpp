#include "models/checkpoint/json_text.hpp"

#include <rapidjson/error/en.h>
#include <rapidjson/ostreamwrapper.h>
#include <rapidjson/prettywriter.h>
#include <rapidjson/reader.h>

#include <algorithm>
#include <map>
#include <sstream>
#include <vector>

#include "codegen/fail.hpp"
#include "models/checkpoint/named_file.hpp"
#include "models/checkpoint/safetensors_header.hpp"

namespace blockjit::checkpoint {
namespace {

constexpr std::int64_t kLargest = 100'000'000;
constexpr std::size_t kDeepest = 64;

[[noreturn]] void reject(std::string_view name, std::string_view cause) {
  fail(ErrorCode::bad_file, "cannot read {} as JSON: {}", name, cause);
}

/// Builds a `Json` from RapidJSON's events. nlohmann's own builder would search an ordered object
/// for each key that it adds, which takes quadratic time.
// NOLINTBEGIN(readability-identifier-naming, bugprone-derived-method-shadowing-base-method):
// RapidJSON's handler interface.
class Builder final : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, Builder> {
 public:
  bool Null() { return add(nullptr); }
  bool Bool(bool value) { return add(value); }
  bool String(const char* text, std::size_t size, bool /*copy*/) {
    return add(std::string(text, size));
  }

  bool RawNumber(const char* text, std::size_t size, bool /*copy*/) {
    Json number = Json::parse(text, text + size, nullptr, false);
    const bool has_fraction =
        std::string_view(text, size).find_first_of(".eE") != std::string_view::npos;
    const bool is_exact = has_fraction ? number.is_number() : number.is_number_integer();
    return add(is_exact ? std::move(number) : Json::binary({text, text + size}));
  }

  bool StartArray() { return StartObject(); }
  bool EndArray(std::size_t /*size*/) { return close(std::move(open_.back().values)); }

  bool StartObject() {
    open_.emplace_back();
    return !is_too_deep();
  }

  /// As in Python, a key that is repeated keeps its first place and its last value.
  bool Key(const char* name, std::size_t size, bool /*copy*/) {
    Container& object = open_.back();
    object.next = object.places.try_emplace({name, size}, object.values.size()).first->second;
    return true;
  }

  bool EndObject(std::size_t /*size*/) {
    Container& object = open_.back();
    std::vector<const std::string*> keys(object.values.size());
    for (const auto& [name, place] : object.places) keys[place] = &name;
    Json::object_t members;
    members.reserve(keys.size());
    for (std::size_t place = 0; place < keys.size(); ++place) {
      members.emplace_back(*keys[place], std::move(object.values[place]));
    }
    return close(std::move(members));
  }
  // NOLINTEND(readability-identifier-naming, bugprone-derived-method-shadowing-base-method)

  Json& root() { return open_.front().values.front(); }
  [[nodiscard]] bool is_too_deep() const { return open_.size() > kDeepest + 1; }

 private:
  struct Container {
    Json::array_t values;
    std::map<std::string, std::size_t> places;
    std::size_t next = 0;  ///< Where the next value goes.
  };

  bool add(Json value) {
    Container& container = open_.back();
    if (container.next == container.values.size()) container.values.emplace_back();
    container.values[container.next++] = std::move(value);
    return true;
  }

  bool close(Json whole) {
    open_.pop_back();
    return add(std::move(whole));
  }

  std::vector<Container> open_ = std::vector<Container>(1);
};

void write(rapidjson::PrettyWriter<rapidjson::OStreamWrapper>& writer, const Json& value) {
  if (value.is_primitive()) {
    const std::string text = value.is_binary() ? text_of(value) : value.dump();
    writer.RawValue(text.data(), text.size(), rapidjson::kNumberType);
    return;
  }
  value.is_array() ? writer.StartArray() : writer.StartObject();
  for (const auto& item : value.items()) {
    if (value.is_object()) writer.Key(item.key().data(), item.key().size());
    write(writer, item.value());
  }
  value.is_array() ? writer.EndArray() : writer.EndObject();
}

}  // namespace

Json read_json(const std::filesystem::path& path) {
  const NamedFile file = NamedFile::to_read(path);
  if (file.size() > kLargest)
    reject(path.string(), fmt::format("it has more than {} bytes", kLargest));
  return parse_json(path.string(), file.read_all());
}

Json parse_json(std::string_view name, std::string text) {
  Json root = parse_json_value(name, std::move(text));
  if (!root.is_object()) reject(name, "it is not an object");
  return root;
}

Json parse_json_value(std::string_view name, std::string text) {
  using namespace rapidjson;  // NOLINT(google-build-using-namespace)
  constexpr std::string_view kBom = "\xEF\xBB\xBF";
  constexpr unsigned kFlags = kParseInsituFlag | kParseNanAndInfFlag | kParseNumbersAsStringsFlag |
                              kParseValidateEncodingFlag;
  if (is_lfs_pointer(text)) reject(name, kLfsAdvice);
  if (text.starts_with(kBom)) text.erase(0, kBom.size());

  // It is parsed in place, and the check of a character may read three bytes past a truncated one.
  std::string buffer = text + std::string(3, '\0');
  InsituStringStream stream(buffer.data());
  Builder builder;
  if (const ParseResult result = Reader().Parse<kFlags>(stream, builder); result.IsError()) {
    if (builder.is_too_deep())
      reject(name, fmt::format("it is nested more than {} deep", kDeepest));
    const auto line =
        1 + std::ranges::count(std::string_view(text).substr(0, result.Offset()), '\n');
    reject(name, fmt::format("parse error at line {}: {}", line, GetParseError_En(result.Code())));
  }
  return std::move(builder.root());
}

std::string json_text(const Json& value) {
  std::ostringstream text;
  rapidjson::OStreamWrapper stream(text);
  rapidjson::PrettyWriter writer(stream);
  writer.SetIndent(' ', 2);
  write(writer, value);
  return std::move(text).str() + '\n';
}

}  // namespace blockjit::checkpoint
