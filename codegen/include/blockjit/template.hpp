#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include <blockjit/export.hpp>
#include <blockjit/format.hpp>

namespace blockjit {

struct TemplateOptions {
  /// Where `#include` looks, after the folder of the including file.
  std::vector<std::filesystem::path> include_dirs{};
  /// Such as "-DFAST=1" or "-ffast-math". An option that could make the code depend on another file
  /// or on this machine is refused, with a list of those that are allowed.
  std::vector<std::string> compiler_options{};
};

/// The source of a kernel of your own, with every file that it includes. docs/templates.md teaches
/// how to write one. Immutable, so threads may share it, and cheap to copy.
///
/// A template is code, and runs with the rights of the process. Open only those that you trust.
class BLOCKJIT_API Template {
 public:
  /// Empty. Using it is an error.
  Template() = default;

  /// Reads the files now, and never again. It needs no compiler. A `.cu` file is for GPUs, a `.bjt`
  /// file is the copy that a prewarmed folder keeps, and any other is C++ for CPUs.
  ///
  /// Throws `bad_file` for a file that cannot be read, or for a mistake in a `#pragma blockjit`.
  explicit Template(const std::filesystem::path& file, const TemplateOptions& options = {});

  /// Absolute.
  [[nodiscard]] const std::filesystem::path& path() const;
  [[nodiscard]] bool is_cuda() const;
  /// 32 hex digits that cover the files and the compiler options, but not where the files lie.
  [[nodiscard]] const std::string& hash() const;

  /// Compares the hashes.
  bool operator==(const Template& other) const;

  /// Internal, and defined in no public header.
  struct State;

 private:
  std::shared_ptr<const State> state_;
};

/// The value of one of a template's constants, as in `{"K", 4096}` or `{"Out", nvfp4}`.
struct Constant {
  /// Text is read as the type that the template declares, as in "4096" or "e4m3:1x128".
  using Value = std::variant<std::int64_t, bool, DType, Format, std::string>;

  std::string name;  ///< In any letter case.
  Value value;

  friend bool operator==(const Constant&, const Constant&) = default;
};

}  // namespace blockjit
