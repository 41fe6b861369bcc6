#include "runtime/checkpoint/json_text.hpp"

#include <xxhash.h>

#include <algorithm>

#include "codegen/fail.hpp"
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

}  // namespace

JsonText::JsonText(const std::filesystem::path& path) : path_(path) {
  const NamedFile file = NamedFile::to_read(path);
  if (file.size() > kLargest) reject(fmt::format("it has more than {} bytes", kLargest));
  const std::string stored = file.read_all();
  if (is_lfs_pointer(stored)) reject(kLfsAdvice);
  // No text holds its own hash.
  mark_ = fmt::format("\"{:016x}", XXH3_64bits(stored.data(), stored.size()));

  std::string_view rest = stored;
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
  fail(ErrorCode::bad_file, "cannot read {} as JSON: {}", path_.string(),
       cause.substr(0, std::min(cause.find("; last read"), kLongestCause)));
}

}  // namespace blockjit::checkpoint
