#pragma once

#include <array>
#include <cstddef>
#include <span>

#include <blockjit/template_kernel.hpp>

#include "codegen/template/instance.hpp"
#include "runtime/base/extent.hpp"
#include "templates/common/tensor_argument.hpp"

namespace blockjit::user {

/// The `Args` of one call of a template, as codegen/user/prelude.cpp lays them out. Making one
/// checks every argument against its declaration, and allocates nothing unless that fails.
class Block {
 public:
  /// Every variant takes the same arguments, so `instance` may be any of them.
  Block(const Instance& instance, std::span<const Argument> arguments, Device device);

  [[nodiscard]] std::int64_t m() const { return slots_[kFirstSizeSlot]; }
  /// What the expressions of a variant read in this call.
  const Slots& slots_for(const Instance& variant);
  /// The block itself. `tasks` is for the CPU.
  void* finish(std::int64_t tasks);

 private:
  using RawTensor = common::TensorArgument<const void>;
  struct Region {
    const std::string* label;
    Extent extent;
    bool is_written;
  };

  void match(std::span<const Argument> arguments);
  [[nodiscard]] const Operand& operand_at(std::size_t index) const;
  void find_sizes();
  [[nodiscard]] DeclaredScalar::Number scalar_at(std::size_t index) const;
  RawTensor tensor_at(std::size_t index);
  void need_shape(std::size_t index, const TensorView& view) const;
  void need_apart(const Region& region);
  template <typename Field>
  void append(const Field& field);

  const Instance& instance_;
  const Declarations& declared_;
  Device device_;
  Slots slots_;
  std::array<const Argument*, kMostArguments> given_{};  ///< In the order of their declarations.
  /// Each tensor's elements, and its scales. Optional, so that the unused ones cost nothing to
  /// make.
  std::array<std::optional<Region>, 2 * kMostArguments> regions_;
  std::size_t region_count_ = 0;
  alignas(
      8) std::array<std::byte, kMostArguments * sizeof(RawTensor) + (kMostSizes + 1) * 8> bytes_;
  std::size_t filled_ = 0;
};

}  // namespace blockjit::user
