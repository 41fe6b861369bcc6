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

/// One named argument of a template's call, as in `{"x", view}`, `{"out", {codes, scales}}` or
/// `{"eps", 1e-6}`. It owns neither its name nor a tensor's memory.
struct Argument {
  Argument(std::string_view its_name, const Operand& tensor) : name(its_name), value(tensor) {}
  template <std::same_as<bool> Flag>
  Argument(std::string_view its_name, Flag flag) : name(its_name), value(flag) {}
  template <std::floating_point Real>
  Argument(std::string_view its_name, Real real)
      : name(its_name), value(static_cast<double>(real)) {}
  /// Throws `invalid_argument` if the integer does not fit `int64_t`.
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

/// Where a template's call runs, and how its work is divided. A size that you leave out comes from
/// the template's own `#pragma blockjit` line of the same name.
struct TemplateLaunch {
  /// For the CPU: the number of tasks to run.
  std::optional<std::int64_t> tasks{};
  /// For the CPU: the threads to run on. By default, a call uses OpenMP.
  Executor* executor = nullptr;

  /// For a GPU: the numbers of thread blocks along x, y and z.
  Dims grid{};
  /// For a GPU: the numbers of threads in a block along x, y and z.
  Dims threads{};
  /// For a GPU: the dynamic shared memory. It can be up to what the template declares, or up to 48
  /// KiB if it declares none.
  std::optional<std::int64_t> shared_bytes{};
  /// For a GPU: the `cudaStream_t` or `CUstream` to queue the call on.
  void* stream = nullptr;
};

/// Describes one argument that a template declares, for code that calls templates it does not know.
struct Parameter {
  std::string name;
  /// The format of a tensor. It is unset for a scalar.
  std::optional<Format> format{};
  /// Whether it is a tensor that the kernel writes to.
  bool is_written = false;
};

/// A compiled `Template`. A call checks each argument against its declaration, and needs no
/// workspace. What the kernel then does is up to the template's own code.
class BLOCKJIT_API TemplateKernel : public Kernel {
 public:
  /// Runs the kernel. The arguments may come in any order.
  void operator()(std::span<const Argument> arguments, const TemplateLaunch& launch = {}) const;
  void operator()(std::initializer_list<Argument> arguments,
                  const TemplateLaunch& launch = {}) const {
    (*this)(std::span(arguments), launch);
  }

  /// The spec that the kernel was compiled from. Its constants have the template's order and
  /// spelling, and their defaults are filled in.
  [[nodiscard]] const TemplateSpec& spec() const;
  /// The arguments that the template declares, in its order.
  [[nodiscard]] std::vector<Parameter> parameters() const;
};

}  // namespace blockjit
