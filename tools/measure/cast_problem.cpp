#include "tools/measure/cast_problem.hpp"

#include <fmt/format.h>

#include <cstring>
#include <stdexcept>

#include "codegen/any_spec.hpp"
#include "runtime/cpu/openmp_executor.hpp"
#include "runtime/reference/quantize.hpp"

namespace blockjit::measure {
namespace {

/// About right for values with a deviation of 1.
constexpr float kEncodeScale = 500;
constexpr float kDecodeScale = 1 / kEncodeScale;

/// Below this, a second thread would slow `memcpy` down.
constexpr std::size_t kParallelBytes = 64 << 10;

TensorView global_scale(const Format& format, const float& value) {
  return has_global_scale(format) ? TensorView(&value, f32, {}) : TensorView();
}

RandomMatrix side_of(const Spec& spec, std::int64_t m, bool is_input) {
  const auto side = [&]<typename Fields>(const Fields& fields) -> RandomMatrix {
    if constexpr (std::is_same_v<Fields, GemmSpec>) {
      throw std::invalid_argument("a GEMM is a GemmProblem");
    } else {
      return {.format = is_input ? Format(fields.in) : Format(fields.out),
              .rows = m,
              .cols = fields.k,
              .scales_only = spec.op() == Op::relayout};
    }
  };
  return std::visit(side, fields_of(spec));
}

}  // namespace

CastProblem::CastProblem(Runtime& runtime, const Spec& spec, std::int64_t m, Copies copies)
    : spec_(spec),
      in_(side_of(spec, m, true)),
      out_(side_of(spec, m, false)),
      inputs_(in_.bytes(), copies),
      outputs_(out_.bytes(), copies) {
  in_.fill(inputs_.copy(0), 1, 1);
  inputs_.replicate();
  outputs_.replicate();

  const auto bind = [&](const auto& kernel, auto reference, auto args_of) {
    kernel_ = kernel;
    call_ = [=](const Operand& in, const Operand& out) { kernel(args_of(in, out)); };
    call_reference_ = [=](const Operand& in, const Operand& out) {
      reference(kernel.spec(), args_of(in, out));
    };
  };
  if (spec.op() == Op::quantize) {
    const TensorView global = global_scale(out_.format, kEncodeScale);
    bind(runtime.compile(spec.quantize()), reference::quantize,
         [=](const Operand& in, const Operand& out) {
           return QuantizeArgs{.in = in.values(), .out = out, .encode_scale = global};
         });
  } else if (spec.op() == Op::dequantize) {
    const TensorView global = global_scale(in_.format, kDecodeScale);
    bind(runtime.compile(spec.dequantize()), reference::dequantize,
         [=](const Operand& in, const Operand& out) {
           return DequantizeArgs{.in = in, .out = out.values(), .decode_scale = global};
         });
  } else {
    bind(
        runtime.compile(spec.relayout()),
        [=](const RelayoutSpec& fields, const RelayoutArgs& args) {
          reference::relayout(fields, args, m, 1);
        },
        [=](const Operand& in, const Operand& out) {
          return RelayoutArgs{.in = in.scales(), .out = out.scales(), .m = m};
        });
  }
}

void CastProblem::run() {
  call_(in_.view(inputs_.copy(inputs_.next())), out_.view(outputs_.copy(outputs_.next())));
}

void CastProblem::check() {
  const std::span<std::byte> actual = outputs_.copy(0).first(out_.bytes());
  const Mapping expected(actual.size());
  for (const std::span<std::byte> dirty : {actual, expected.bytes()}) {
    std::ranges::fill(dirty, std::byte{0xFF});
  }
  call_(in_.view(inputs_.copy(0)), out_.view(actual));
  call_reference_(in_.view(inputs_.copy(0)), out_.view(expected.bytes()));
  const auto [found, wanted] = std::ranges::mismatch(actual, expected.bytes());
  if (found == actual.end()) return;
  throw std::runtime_error(
      fmt::format("variant {} of '{}' is wrong at M={}: byte {} is {:#04x}, not {:#04x}",
                  kernel_.variant(in_.rows), to_string(spec_), in_.rows, found - actual.begin(),
                  std::to_integer<int>(*found), std::to_integer<int>(*wanted)));
}

MemcpyProblem::MemcpyProblem(std::size_t bytes, std::optional<int> threads)
    : half_(bytes / 2), threads_(half_ < kParallelBytes ? 1 : threads), from_(half_), to_(half_) {
  std::ranges::fill(from_.copy(0), std::byte{1});
  from_.replicate();
  to_.replicate();
}

void MemcpyProblem::run() {
  const std::byte* from = from_.copy(from_.next()).data();
  std::byte* to = to_.copy(to_.next()).data();
  OpenMpExecutor executor(threads_);
  const std::size_t parts = executor.threads();
  for_each_index(executor, executor.threads(), [&](std::size_t part) {
    const std::size_t begin = half_ * part / parts;
    std::memcpy(to + begin, from + begin, half_ * (part + 1) / parts - begin);
  });
}

}  // namespace blockjit::measure
