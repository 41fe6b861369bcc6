#include "runtime/checkpoint/json_text.hpp"

#include <xxhash.h>

#include <algorithm>
#include <map>
#include <vector>

#include "codegen/fail.hpp"
#include "runtime/checkpoint/json_lookup.hpp"
#include "runtime/checkpoint/named_file.hpp"
#include "runtime/checkpoint/safetensors_header.hpp"

namespace blockjit::checkpoint {
namespace {

constexpr std::int64_t kLargest = 100'000'000;
constexpr int kDeepest = 64;
constexpr std::size_t kDigitsThatFit = 18;
constexpr std::string_view kSeparators = "{}[],: \t\r\n\"";

bool needs_mark(std::string_view word) {
  if (word.starts_with('-')) word.remove_prefix(1);
  const bool is_integer = word.find_first_not_of("0123456789") == std::string_view::npos;
  return word == "NaN" || word == "Infinity" || (is_integer && word.size() > kDigitsThatFit);
}

/// The length of the string, the word or the separator that `text` starts with.
std::size_t token_length(std::string_view text) {
  if (text[0] != '"')
    return std::clamp<std::size_t>(text.find_first_of(kSeparators), 1, text.size());
  std::size_t end = 1;
  while (end < text.size() && text[end] != '"') end += text[end] == '\\' ? 2 : 1;
  return std::min(end + 1, text.size());
}

/// Builds a `Json` from a parser's events. nlohmann's own builder searches an ordered object for
/// each key that it adds, which takes quadratic time.
class Builder final : public Json::json_sax_t {
 public:
  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(number_integer_t value) override { return add(value); }
  bool number_unsigned(number_unsigned_t value) override { return add(value); }
  bool number_float(number_float_t value, const string_t& /*text*/) override { return add(value); }
  bool string(string_t& value) override { return add(std::move(value)); }
  bool binary(binary_t& /*value*/) override { return false; }

  bool start_array(std::size_t size) override { return start_object(size); }
  bool end_array() override { return close(std::move(open_.back().values)); }

  bool start_object(std::size_t /*size*/) override {
    open_.emplace_back();
    return true;
  }

  /// As in Python, a key that is repeated keeps its first place and its last value.
  bool key(string_t& name) override {
    Container& object = open_.back();
    object.next = object.places.try_emplace(std::move(name), object.values.size()).first->second;
    return true;
  }

  bool end_object() override {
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

  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const Json::exception& error) override {
    cause = error.what();
    return false;
  }

  Json& root() { return open_.front().values.front(); }

  std::string cause;  ///< Of a parse that failed.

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

}  // namespace

JsonText::JsonText(const std::filesystem::path& path) : name_(path.string()) {
  const NamedFile file = NamedFile::to_read(path);
  if (file.size() > kLargest) reject(fmt::format("it has more than {} bytes", kLargest));
  take(file.read_all());
}

JsonText::JsonText(std::string name, std::string_view text) : name_(std::move(name)) { take(text); }

void JsonText::take(std::string_view text) {
  if (is_lfs_pointer(text)) reject(kLfsAdvice);
  // No text holds its own hash.
  mark_ = fmt::format("\"{:016x}", XXH3_64bits(text.data(), text.size()));

  std::string_view rest = text;
  int depth = 0;
  while (!rest.empty()) {
    const std::string_view token = rest.substr(0, token_length(rest));
    rest.remove_prefix(token.size());
    if (token == "]" || token == "}") --depth;
    if ((token == "[" || token == "{") && ++depth > kDeepest) {
      reject(fmt::format("it is nested more than {} deep", kDeepest));
    }
    text_ += needs_mark(token) ? fmt::format("{}{}\"", mark_, token) : std::string(token);
  }
}

Json JsonText::parse() const {
  Builder builder;
  if (!Json::sax_parse(text_, &builder)) reject(builder.cause);
  if (!builder.root().is_object()) reject("it is not an object");
  return std::move(builder.root());
}

std::string JsonText::restore(std::string_view json) const {
  std::string restored;
  for (auto at = json.find(mark_); at != std::string_view::npos; at = json.find(mark_)) {
    const std::size_t word = at + mark_.size();
    const std::size_t end = json.find('"', word);
    restored.append(json.substr(0, at)).append(json.substr(word, end - word));
    json.remove_prefix(end + 1);
  }
  return restored.append(json);
}

void JsonText::reject(std::string_view cause) const {
  constexpr std::size_t kLongestCause = 200;
  if (cause.starts_with("[json.exception")) cause.remove_prefix(cause.find(' ') + 1);
  fail(ErrorCode::bad_file, "cannot read {} as JSON: {}", name_,
       cause.substr(0, std::min(cause.find("; last read"), kLongestCause)));
}

}  // namespace blockjit::checkpoint
