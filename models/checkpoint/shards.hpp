#pragma once

#include <cstdint>
#include <deque>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "models/checkpoint/model_files.hpp"
#include "models/checkpoint/named_file.hpp"
#include "models/checkpoint/safetensors_header.hpp"

namespace blockjit::checkpoint {

/// One file's header. The file is neither mapped nor kept open.
struct Shard {
  std::string name;            ///< In the checkpoint's folder.
  std::size_t number = 0;      ///< In `Shards::files`.
  std::filesystem::path path;  ///< As the user gave it, for messages.
  /// For opening it later, when the process may be in another directory.
  std::filesystem::path absolute_path;
  SafetensorsHeader header;

  [[nodiscard]] NamedFile open() const { return NamedFile::to_read(absolute_path); }
};

struct StoredTensor {
  const std::string& name;
  const Shard& shard;
  const TensorHeader& header;

  [[nodiscard]] std::int64_t elements() const;
  /// Whether it is F32, F16 or BF16.
  [[nodiscard]] bool holds_floats() const;
  /// Its name and its file, for a message.
  [[nodiscard]] std::string where() const;
  /// One float. If there is only one, it serves any index.
  [[nodiscard]] float scalar(std::int64_t index) const;
  [[nodiscard]] std::string read_all() const;
};

/// The tensors of a folder or of one file.
struct Shards : ModelFiles {
  /// Throws `bad_file` unless they are all there, once each.
  Shards(const std::filesystem::path& path, const Config& config);
  /// One shard that is in no file, and so cannot be opened.
  explicit Shards(SafetensorsHeader header);
  Shards(const Shards&) = delete;
  Shards& operator=(const Shards&) = delete;
  ~Shards() = default;

  /// Null if there is none.
  [[nodiscard]] const StoredTensor* find(std::string_view name) const;

  std::deque<Shard> files;
  std::map<std::string_view, StoredTensor> tensors;

 private:
  void add(Shard next);
};

}  // namespace blockjit::checkpoint
