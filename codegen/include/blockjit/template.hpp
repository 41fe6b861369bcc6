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

/// How to find a template's includes, and how to compile it.
struct TemplateOptions {
  /// Where `#include` looks, after the folder of the including file.
  std::vector<std::filesystem::path> include_dirs{};
  /// Options such as "-DFAST=1" or "-ffast-math". One that could make the code depend on another
  /// file or on this machine is refused, and the error lists those that are allowed.
  std::vector<std::string> compiler_options{};
};

/// The source of a kernel of your own, with every file that it includes. docs/templates.md teaches
/// how to write one. Immutable, so threads may share it, and cheap to copy.
///
/// A template is code, and runs with the rights of the process. Open only those that you trust.
class BLOCKJIT_API Template {
 public:
  /// Makes an empty object, to assign to later. Using it is an error.
  Template() = default;

  /// Reads the files now, and never again. It needs no compiler. A `.cu` file is for GPUs, a `.bjt`
  /// file is the copy that a prewarmed folder keeps, and any other is C++ for CPUs.
  ///
  /// Throws `bad_file` for a file that cannot be read, or for a mistake in a `#pragma blockjit`.
  explicit Template(const std::filesystem::path& file, const TemplateOptions& options = {});

  /// The absolute path of the file that was opened.
  [[nodiscard]] const std::filesystem::path& path() const;
  /// Whether the template is for GPUs rather than CPUs.
  [[nodiscard]] bool is_cuda() const;
  /// A hash of the files' contents and the compiler options, as 32 hex digits. Moving the files
  /// does not change it.
  [[nodiscard]] const std::string& hash() const;

  /// Two templates are equal if their hashes are.
  bool operator==(const Template& other) const;

  /// Internal, and defined in no public header.
  struct State;

 private:
  std::shared_ptr<const State> state_;
};

/// The value of one of a template's constants, as in `{"K", 4096}` or `{"Out", nvfp4}`.
struct Constant {
  /// If you give text, such as "4096" or "e4m3:1x128", it is read as the type that the template
  /// declares.
  using Value = std::variant<std::int64_t, bool, DType, Format, std::string>;

  /// The constant's name in the template, in any letter case.
  std::string name;
  Value value;

  friend bool operator==(const Constant&, const Constant&) = default;
};

}  // namespace blockjit
