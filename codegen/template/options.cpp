#include "codegen/template/options.hpp"

#include <fmt/ranges.h>
#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <span>

#include "codegen/fail.hpp"
#include "codegen/text.hpp"

namespace blockjit::user {
namespace {

// Patterns, as for the shell.
constexpr auto kForClang = std::to_array<const char*>(
    {"-D[A-Za-z_]*", "-U[A-Za-z_]*", "-O[0123s]", "-g", "-w", "-W[a-z][a-z]*", "-std=c++2?",
     "-ffast-math", "-fassociative-math", "-freciprocal-math", "-fno-signed-zeros",
     "-ffinite-math-only", "-ffp-contract=*", "-fno-unroll-loops", "-fno-vectorize",
     "-fno-slp-vectorize", "-mprefer-vector-width=*", "-Rpass*"});
constexpr auto kForNvrtc = std::to_array<const char*>(
    {"-D[A-Za-z_]*", "-U[A-Za-z_]*", "-w", "--std=c++*", "--use_fast_math", "--fmad=*", "--ftz=*",
     "--prec-div=*", "--prec-sqrt=*", "--maxrregcount=*", "--extra-device-vectorization",
     "--restrict", "--device-as-default-execution-space", "--device-int128", "--diag-suppress=*"});

}  // namespace

void check_options(const std::vector<std::string>& options, bool is_cuda) {
  using Patterns = std::span<const char* const>;
  const Patterns allowed = is_cuda ? Patterns(kForNvrtc) : Patterns(kForClang);
  for (const std::string& option : options) {
    const auto matches = [&](const char* pattern) {
      return ::fnmatch(pattern, option.c_str(), 0) == 0;
    };
    const bool is_one_line = std::ranges::none_of(option, [](unsigned char c) { return c < ' '; });
    if (is_one_line && std::ranges::any_of(allowed, matches)) continue;
    fail(ErrorCode::invalid_argument,
         "the compiler option {} is not allowed. {}A {} template may have: {}", quote(option),
         option.starts_with("-I") ? "Give that folder as an include folder. " : "",
         is_cuda ? "CUDA" : "CPU", fmt::join(allowed, " "));
  }
}

}  // namespace blockjit::user
