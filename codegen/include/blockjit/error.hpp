#pragma once

#include <stdexcept>
#include <string>

#include <blockjit/export.hpp>

namespace blockjit {

/// The kind of failure that an `Error` reports. Later releases may append to this.
enum class ErrorCode {
  invalid_spec,      ///< A spec is malformed or describes nothing that can exist.
  invalid_argument,  ///< A tensor, an option or a name is wrong. Nothing was written.
  unsupported,       ///< The request is valid, but this build or this device cannot serve it.
  not_cached,        ///< Compiling is switched off, and no cache holds the kernel.
  bad_file,          ///< A file cannot be read, or does not hold what it should.
  system,            ///< The operating system refused memory or another resource.
  wrong_result,      ///< A kernel that was being measured disagreed with the reference.
  compile_failed,    ///< A template of your own does not compile, or needs what it may not have.
};

/// The exception that the library throws. Its message names the argument at fault, its value, and
/// what was expected.
class BLOCKJIT_API Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}

  [[nodiscard]] ErrorCode code() const noexcept { return code_; }

 private:
  ErrorCode code_;
};

}  // namespace blockjit
