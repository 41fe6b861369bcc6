#include "runtime/measure/cast_problem.hpp"

#include <cstring>
#include <stdexcept>

#include "codegen/any_spec.hpp"
#include "codegen/fail.hpp"
#include "runtime/cpu/openmp_executor.hpp"
#include "runtime/reference/quantize.hpp"

namespace blockjit::measure {
namespace {

/// About right for values with a deviation of 1.
constexpr float kEncodeScale = 500;
constexpr float kDecodeScale = 1 / kEncodeScale;

/// Below this, a second thread would slow `memcpy` down.
constexpr std::size_t kParallelBytes = 64 << 10;

TensorView global_scale(const Spec& spec, const std::byte* memory) {
  const bool has_one = (spec.op() == Op::quantize && has_global_scale(spec.quantize().out)) ||
                       (spec.op() == Op::dequantize && has_global_scale(spec.dequantize().in));
  return has_one ? TensorView(memory, f32, {}) : TensorView();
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

CastProblem::CastProblem(Runtime& runtime, const Spec& spec, std::int64_t m, Copies copies,
                         GpuStream* gpu)
    : spec_(spec),
      device_(device_of(gpu)),
      in_(side_of(spec, m, true)),
      out_(side_of(spec, m, false)),
      inputs_(in_.bytes(), copies, gpu),
      outputs_(out_.bytes(), copies, gpu),
      global_memory_(sizeof(float), Copies::one, gpu),
      global_(global_scale(spec, global_memory_.copy(0).data()).on(device_)) {
  in_.fill(inputs_.host(), 1, 1);
  std::memcpy(global_memory_.host().data(),
              spec.op() == Op::quantize ? &kEncodeScale : &kDecodeScale, sizeof(float));
  for (const Rotation* data : {&inputs_, &outputs_, &global_memory_}) data->replicate();

  const auto bind = [&](const auto& kernel, auto reference, auto args_of) {
    kernel_ = kernel;
    Workspace workspace;
    void* stream = nullptr;
    if (gpu != nullptr) {
      workspace.bytes = kernel.workspace_bytes(m);
      workspace.device = kernel.device();
      workspace_ = gpu->allocate(workspace.bytes);
      workspace.data = workspace_.get();
      stream = gpu->handle();
    }
    call_ = [=](const Operand& in, const Operand& out, const TensorView& global) {
      auto args = args_of(in, out, global);
      args.workspace = workspace;
      args.stream = stream;
      kernel(args);
    };
    call_reference_ = [=](const Operand& in, const Operand& out, const TensorView& global) {
      reference(kernel.spec(), args_of(in, out, global));
    };
  };
  if (spec.op() == Op::quantize) {
    bind(runtime.compile(spec.quantize(), device_), reference::quantize,
         [](const Operand& in, const Operand& out, const TensorView& global) {
           return QuantizeArgs{.in = in.values(), .out = out, .encode_scale = global};
         });
  } else if (spec.op() == Op::dequantize) {
    bind(runtime.compile(spec.dequantize(), device_), reference::dequantize,
         [](const Operand& in, const Operand& out, const TensorView& global) {
           return DequantizeArgs{.in = in, .out = out.values(), .decode_scale = global};
         });
  } else {
    bind(
        runtime.compile(spec.relayout(), device_),
        [=](const RelayoutSpec& fields, const RelayoutArgs& args) {
          reference::relayout(fields, args, m, 1);
        },
        [=](const Operand& in, const Operand& out, const TensorView& /*global*/) {
          return RelayoutArgs{.in = in.scales(), .out = out.scales(), .m = m};
        });
  }
}

void CastProblem::call(std::int64_t input, std::int64_t output) {
  call_(in_.view(inputs_.copy(input), device_), out_.view(outputs_.copy(output), device_), global_);
}

void CastProblem::run() { call(inputs_.next(), outputs_.next()); }

void CastProblem::check() {
  const std::span<std::byte> actual = outputs_.host();
  const Mapping expected(actual.size());
  for (const std::span<std::byte> dirty : {actual, expected.bytes()}) {
    std::ranges::fill(dirty, std::byte{0xFF});
  }
  if (device_.is_cuda()) outputs_.replicate();
  call(0, 0);
  outputs_.fetch();
  call_reference_(in_.view(inputs_.host()), out_.view(expected.bytes()),
                  global_scale(spec_, global_memory_.host().data()));
  const auto [found, wanted] = std::ranges::mismatch(actual, expected.bytes());
  if (found == actual.end()) return;
  fail(ErrorCode::wrong_result,
       "variant {} of '{}' is wrong at M={}: byte {} is {:#04x}, not {:#04x}",
       kernel_.variant(in_.rows), to_string(spec_), in_.rows, found - actual.begin(),
       std::to_integer<int>(*found), std::to_integer<int>(*wanted));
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
