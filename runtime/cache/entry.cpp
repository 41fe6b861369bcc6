#include "runtime/cache/entry.hpp"

#include <fmt/format.h>
#include <xxhash.h>

namespace blockjit {
namespace {

constexpr std::string_view kMagic = "BLOCKJIT";
constexpr std::size_t kNumberBytes = 8;

void put(std::string& out, std::uint64_t number) {
  for (std::size_t i = 0; i < kNumberBytes; ++i) out += static_cast<char>(number >> (8 * i));
}

void put(std::string& out, std::string_view text) {
  put(out, text.size());
  out += text;
}

class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  std::string_view take(std::uint64_t size) {
    if (size > rest_.size()) throw BadEntry("it is truncated");
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  std::uint64_t number() {
    std::uint64_t value = 0;
    const std::string_view bytes = take(kNumberBytes);
    for (std::size_t i = 0; i < kNumberBytes; ++i) {
      value |= std::uint64_t{static_cast<unsigned char>(bytes[i])} << (8 * i);
    }
    return value;
  }

  std::string text() { return std::string(take(number())); }

 private:
  std::string_view rest_;
};

}  // namespace

std::string cache_key(std::string_view config) {
  const std::string text = fmt::format("{}\n{}", config, generator_hash());
  const XXH128_hash_t hash = XXH3_128bits(text.data(), text.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

std::string Entry::serialize() const {
  std::string out(kMagic);
  put(out, kVersion);
  put(out, key);
  put(out, config);
  put(out, binary.compiler);
  put(out, binary.symbols.size());
  for (const Binary::Symbol& symbol : binary.symbols) {
    put(out, symbol.name);
    put(out, symbol.offset);
    put(out, symbol.size);
  }
  put(out, binary.code);
  put(out, XXH3_64bits(out.data(), out.size()));
  return out;
}

Entry Entry::parse(std::string_view bytes) {
  Reader reader(bytes);
  if (reader.take(kMagic.size()) != kMagic) throw BadEntry("it is not a blockjit entry");
  const std::uint64_t version = reader.number();
  const std::size_t checked = bytes.size() - kNumberBytes;
  if (Reader(bytes.substr(checked)).number() != XXH3_64bits(bytes.data(), checked)) {
    throw BadEntry("its checksum is wrong");
  }
  if (version != kVersion) {
    throw StaleEntry(fmt::format("it has format version {}, not {}", version, kVersion));
  }

  Entry entry;
  entry.key = reader.text();
  entry.config = reader.text();
  entry.binary.compiler = reader.text();
  for (std::uint64_t left = reader.number(); left > 0; --left) {
    entry.binary.symbols.push_back(
        {.name = reader.text(), .offset = reader.number(), .size = reader.number()});
  }
  entry.binary.code = reader.text();
  const std::size_t size = entry.binary.code.size();
  for (const Binary::Symbol& symbol : entry.binary.symbols) {
    if (symbol.offset >= size || symbol.size > size - symbol.offset) {
      throw BadEntry("a symbol lies outside its code");
    }
  }
  return entry;
}

}  // namespace blockjit
