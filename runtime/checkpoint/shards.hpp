#pragma once

#include <cstdint>
#include <deque>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include <blockjit/safetensors.hpp>

namespace blockjit::checkpoint {

struct Shard {
  std::string name;  ///< In the checkpoint's folder.
  std::filesystem::path path;
  SafetensorsFile file;
};

struct StoredTensor {
  const std::string& name;
  const Shard& shard;
  const SafetensorsFile::Tensor& header;

  [[nodiscard]] std::int64_t elements() const;
  /// Its name and its file, for a message.
  [[nodiscard]] std::string where() const;
  /// One float, read with no page mapped. If there is only one, it serves any index.
  [[nodiscard]] float scalar(std::int64_t index) const;
};

/// The tensors of a folder or of one file.
struct Shards {
  /// Throws `bad_file` unless they are all there, once each.
  explicit Shards(const std::filesystem::path& path);
  Shards(const Shards&) = delete;
  Shards& operator=(const Shards&) = delete;
  ~Shards() = default;

  /// Null if there is none.
  [[nodiscard]] const StoredTensor* find(std::string_view name) const;

  bool is_one_file;              ///< Whether the path named a file.
  std::filesystem::path folder;  ///< Where a config would be.
  std::string index_name;        ///< Empty if there is no index.
  std::deque<Shard> files;
  std::map<std::string_view, StoredTensor> tensors;

 private:
  void add(const std::string& name);
  void add_indexed();
};

/// What a conversion keeps in its destination until it has finished.
inline constexpr const char* kJournalName = "blockjit-convert.incomplete";

}  // namespace blockjit::checkpoint
