#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <optional>
#include <random>
#include <string_view>
#include <vector>

#include <blockjit/blockjit.hpp>

#include "codegen/sizes.hpp"
#include "tests/support/guarded.hpp"
#include "tests/support/places.hpp"

namespace blockjit::test {

/// A runtime that ignores the environment and keeps nothing on disk.
RuntimeOptions isolated_options();
Runtime& shared_runtime();

Runtime& runtime_for(Target target);

bool can_pack(const GemmKernel& kernel);

/// The relative error that sums may have. Real tensor cores keep fewer bits than f32, and so does
/// the simulator's `wgmma`.
double sum_tolerance(Target target);
/// That of the least exact place.
double sum_tolerance();

GemmSpec parse_gemm(std::string_view text);

/// A handle for each variant of `spec`, in each place.
std::vector<GemmKernel> every_variant(GemmSpec spec);

/// A matrix and its scales.
class TestOperand {
 public:
  /// Every byte is 0xFF.
  TestOperand(const Format& format, std::int64_t rows, std::int64_t cols, Spacing spacing,
              Flush flush);
  /// Codes cover the full range, and float scales have either sign. Padding stays 0xFF.
  TestOperand(const Format& format, std::int64_t rows, std::int64_t cols, Spacing spacing,
              Flush flush, std::mt19937_64& random);

  [[nodiscard]] Operand operand() const;
  void set_scale_bits(std::int64_t r, std::int64_t c, std::uint32_t bits);

 private:
  Format format_;
  ScaleGrid grid_;

 public:
  GuardedMatrix values;
  GuardedMatrix scales;  ///< One row, if they are swizzled.
};

enum class Alpha { none, one, per_column };
enum class Weights { in_place, packed };
inline constexpr std::array kBothWeights{Weights::in_place, Weights::packed};

struct CaseOptions {
  Alpha alpha = Alpha::none;
  Spacing a = Spacing::dense;
  Spacing b = Spacing::dense;
  Spacing out = Spacing::dense;
  Flush flush = Flush::end;
  std::uint64_t seed = 1;
};

/// The seeded arguments of one call, each between guard pages.
class GemmCase {
 public:
  GemmCase(const GemmSpec& gemm, std::int64_t rows, const CaseOptions& options = {});

  /// With the weights in place, and no workspace.
  [[nodiscard]] GemmArgs args() const;

  /// Erases the output and calls `kernel`, with a guarded and poisoned workspace.
  void run(const GemmKernel& kernel, Weights weights,
           Executor* executor = &Executor::this_thread());

  /// Compares up to `most` rows and columns with the reference, by the relative norm.
  [[nodiscard]] testing::AssertionResult is_right(std::int64_t most = 1024) const;

  /// The `sum_tolerance` of the last kernel that was run.
  [[nodiscard]] double tolerance() const { return sum_tolerance_; }

  [[nodiscard]] std::vector<std::uint32_t> output_bits() const;

 private:
  CaseOptions options_;
  std::mt19937_64 random_;
  double sum_tolerance_ = sum_tolerance(places().front().target());

 public:
  GemmSpec spec;
  std::int64_t m;
  TestOperand a;
  TestOperand b;
  GuardedMatrix bias;
  GuardedMatrix alpha;
  GuardedMatrix out;
};

}  // namespace blockjit::test
