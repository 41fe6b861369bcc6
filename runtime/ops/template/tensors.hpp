#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include <blockjit/template_kernel.hpp>

#include "codegen/template/instance.hpp"
#include "runtime/measure/random_matrix.hpp"

namespace blockjit::measure {

/// Where the tensors that a template declares lie in one run of memory, for one M. A gap
/// follows each, and shows a write past its end.
class TemplateTensors {
 public:
  /// Throws `invalid_spec` if the template does not say enough for a call to be made up.
  TemplateTensors(const user::Instance& instance, std::int64_t m);

  [[nodiscard]] std::size_t bytes() const { return bytes_; }
  /// The bytes that a call reads, plus those that it writes.
  [[nodiscard]] double traffic() const;

  /// Inputs get random values. Outputs get bytes that are NaNs, so that a part which is not written
  /// shows.
  void fill(std::span<std::byte> memory) const;
  [[nodiscard]] std::vector<Argument> arguments(std::span<std::byte> memory, Device device) const;

  /// The parts of `memory` that hold indices which a call both reads and writes.
  [[nodiscard]] std::vector<std::span<std::byte>> moving_indices(std::span<std::byte> memory) const;
  /// The name of an output that is not optional and is still as `fill` left it, if there is one.
  [[nodiscard]] std::optional<std::string> untouched_output(std::span<std::byte> memory) const;
  /// The same for one that was written to, but whose first row still has a NaN.
  [[nodiscard]] std::optional<std::string> partly_written_output(std::span<std::byte> memory) const;

  /// How the outputs in `found` differ from those in `wanted`, if by more than the template allows.
  [[nodiscard]] std::optional<std::string> difference(std::span<std::byte> wanted,
                                                      std::span<std::byte> found) const;

 private:
  struct Tensor {
    const user::DeclaredArgument* declared;
    Dims shape;
    /// The same memory, with every extent but the last as one.
    RandomMatrix matrix;
    std::size_t offset;
    std::int64_t index_bound;

    [[nodiscard]] std::span<std::byte> in(std::span<std::byte> memory) const {
      return memory.subspan(offset, matrix.bytes());
    }
  };

  double tolerance_;
  std::vector<Tensor> tensors_;
  std::size_t bytes_ = 0;
};

}  // namespace blockjit::measure
