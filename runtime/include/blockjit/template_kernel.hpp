#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include <blockjit/executor.hpp>
#include <blockjit/kernel.hpp>
#include <blockjit/operand.hpp>
#include <blockjit/spec.hpp>

namespace blockjit {

/// One argument of a template's call, as in `{"x", view}`, `{"out", {codes, scales}}` or
/// `{"eps", 1e-6}`. Like a view, it owns nothing.
struct Argument {
  Argument(std::string_view its_name, const Operand& tensor) : name(its_name), value(tensor) {}
  template <std::same_as<bool> Flag>
  Argument(std::string_view its_name, Flag flag) : name(its_name), value(flag) {}
  template <std::floating_point Real>
  Argument(std::string_view its_name, Real real)
      : name(its_name), value(static_cast<double>(real)) {}
  /// Throws `invalid_argument` past the range of `int64_t`.
  template <std::integral Integer>
    requires(!std::same_as<Integer, bool>)
  Argument(std::string_view its_name, Integer integer)
      : name(its_name), value(static_cast<std::int64_t>(integer)) {
    if (!std::in_range<std::int64_t>(+integer))
      throw Error(ErrorCode::invalid_argument, std::string(name) + " does not fit int64_t");
  }

  std::string_view name;
  std::variant<Operand, std::int64_t, double, bool> value;
};

/// Where a template's call runs, and how it is cut up. A size that is left out comes from the
/// template's own `#pragma blockjit` line of the same name.
struct TemplateLaunch {
  // For the CPU.
  std::optional<std::int64_t> tasks{};
  Executor* executor = nullptr;  ///< By default, OpenMP's threads.

  // For a GPU.
  Dims grid{};     ///< The thread blocks along x, y and z.
  Dims threads{};  ///< The threads of one block, in the same way.
  /// Dynamic shared memory. It can be up to what the template declares, or else up to 48 KiB.
  std::optional<std::int64_t> shared_bytes{};
  void* stream = nullptr;  ///< A `CUstream` or `cudaStream_t`.
};

/// One argument that a template declares.
struct Parameter {
  std::string name;
  std::optional<Format> format{};  ///< A tensor's. A scalar has none.
  bool is_written = false;
};

/// A compiled `Template`. A call checks each argument against its declaration, and needs no
/// workspace. What the kernel then does is up to the template's own code.
class BLOCKJIT_API TemplateKernel : public Kernel {
 public:
  /// The arguments may come in any order.
  void operator()(std::span<const Argument> arguments, const TemplateLaunch& launch = {}) const;
  void operator()(std::initializer_list<Argument> arguments,
                  const TemplateLaunch& launch = {}) const {
    (*this)(std::span(arguments), launch);
  }

  /// With the constants in the template's order and spelling, and their defaults filled in.
  [[nodiscard]] const TemplateSpec& spec() const;
  /// In the template's order.
  [[nodiscard]] std::vector<Parameter> parameters() const;
};

}  // namespace blockjit
