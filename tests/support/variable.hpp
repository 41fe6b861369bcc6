#pragma once

#include <cstdlib>
#include <optional>
#include <string>

namespace blockjit::test {

/// Sets an environment variable for a scope.
class Variable {
 public:
  Variable(const char* name, const char* value) : name_(name) {
    if (const char* old = std::getenv(name)) old_ = old;
    ::setenv(name, value, 1);
  }
  Variable(const Variable&) = delete;
  Variable& operator=(const Variable&) = delete;
  ~Variable() { static_cast<void>(old_ ? ::setenv(name_, old_->c_str(), 1) : ::unsetenv(name_)); }

 private:
  const char* name_;
  std::optional<std::string> old_;
};

}  // namespace blockjit::test
