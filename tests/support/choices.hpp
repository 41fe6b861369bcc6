#pragma once

// What the property tests share. RC_PARAMS="seed=N max_success=N" explores further.

#include <rapidcheck.h>
#include <unistd.h>

#include <csignal>

#include <blockjit/spec.hpp>

#include "codegen/sizes.hpp"
#include "tests/support/guarded.hpp"
#include "tests/support/helpers.hpp"
#include "tests/support/places.hpp"

namespace blockjit::test {

inline std::int64_t between(std::int64_t first, std::int64_t last) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(first, last + 1));
}

template <typename T>
T one_of(const std::vector<T>& choices) {
  return choices[between(0, std::ssize(choices) - 1)];
}

/// Often small, often a multiple of 32, and otherwise anything.
inline std::int64_t extent(std::int64_t most) {
  return one_of<std::int64_t>({between(1, 9), 32 * between(1, most / 32), between(1, most)});
}

inline DType any_float() { return one_of<DType>({f32, f16, bf16}); }

inline ScaleLayout any_layout() { return static_cast<ScaleLayout>(between(0, 3)); }

/// With blocks of one of these widths.
inline Format any_fp8(const std::vector<std::int64_t>& widths) {
  const Format block =
      fp8_block(one_of<std::int64_t>({1, 1, 3, 8, 20, 32, 128, Format::kWhole}), one_of(widths));
  const Format typed = block.with_scale_type(one_of<DType>({f32, f16, bf16, e8m0}));
  return one_of<Format>({typed, typed, typed, mxfp8}).with_layout(any_layout());
}

/// As `any_fp8`. Only CPUs have it.
inline Format any_int8(const std::vector<std::int64_t>& widths) {
  const Format like = any_fp8(widths);
  return Format(int8, like.block_rows(), like.block_cols(), like.scale_type())
      .with_layout(like.layout());
}

inline Format any_quantized() {
  if (!has_gpus() && between(0, 7) == 0) return any_int8({between(1, 200), 32, Format::kWhole});
  const Format fp8 = any_fp8({between(1, 9), between(1, 200), 16, 48, 128, 4128, Format::kWhole});
  return one_of<Format>({fp8, fp8, fp8, mxfp4, nvfp4}).with_layout(any_layout());
}

/// The nearest K that the format can have.
inline std::int64_t fitted(std::int64_t k, const Format& format) {
  return format.element() == e2m1 ? round_up(k, format.block_cols()) : k;
}

inline Spacing any_spacing() {
  return one_of<Spacing>(
      {Spacing::dense, Spacing::aligned_rows, static_cast<Spacing>(between(2, 5))});
}

inline std::string current_case;

/// A fault on a guard page ends the process, so this says which case it was.
inline void name_case(const Spec& spec, std::int64_t m) {
  current_case = to_string(spec) + " at M=" + std::to_string(m) + "\n";
  RC_LOG() << current_case;
}

inline void need(const testing::AssertionResult& result) {
  RC_LOG() << result.message();
  RC_ASSERT(static_cast<bool>(result));
}

/// Tries `native_cases` on this CPU, and fewer where each costs more.
inline bool holds(void (*property)(), int native_cases = 250, int gpu_cases = 40) {
  int cases = has_gpus() ? gpu_cases : native_cases;
  if (is_emulated()) cases = native_cases / 12;
  if (full_run()) cases *= 10;
  ::setenv("RC_PARAMS", ("seed=1 max_success=" + std::to_string(cases)).c_str(), 0);
  const auto previous = std::signal(SIGSEGV, [](int signal) {
    if (::write(STDERR_FILENO, current_case.data(), current_case.size()) < 0) ::_exit(1);
    std::signal(signal, SIG_DFL);
  });
  const bool held = rc::check(property);
  std::signal(SIGSEGV, previous);
  return held;
}

}  // namespace blockjit::test
