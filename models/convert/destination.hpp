#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "models/checkpoint/named_file.hpp"
#include "models/convert/plan.hpp"

namespace blockjit::conversion {

/// The folder that a conversion writes. Until that ends, it holds a journal:
///
///     blockjit convert FINGERPRINT
///     INDEX ERROR                     for each layer that has been quantized
///
/// The journal shows that the folder is ours. Each file is written under one temporary name,
/// synced and renamed, so those that have their names are complete.
class Destination {
 public:
  /// Writes nothing. Throws if the folder holds other data. Marks in the plan's report what an
  /// earlier run finished.
  Destination(const std::filesystem::path& source, std::filesystem::path folder, Plan& plan);
  Destination(const Destination&) = delete;
  Destination& operator=(const Destination&) = delete;
  /// Removes a file that is half written, and a journal that has nothing to resume.
  ~Destination();

  /// Creates the folder, locks it and starts the journal.
  void begin();
  void write(const PlannedFile& file,
             const std::function<void(const checkpoint::NamedFile&)>& fill);
  void finish();

 private:
  void inspect();
  void resume(const std::string& journal);
  void append_to_journal(const std::string& text) const;

  std::filesystem::path folder_;
  Plan& plan_;
  std::string heading_;
  std::optional<File> lock_;
  bool is_ours_ = false;
  bool has_files_ = false;
};

}  // namespace blockjit::conversion
